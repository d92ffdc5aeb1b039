package agent

import (
	"fmt"
	"regexp"
)

// varying matches what differs between two failures with the same cause: the
// local address of a connection, and the time at which a certificate was judged.
var varying = regexp.MustCompile(`\S+:\d+->|current time \S+ is `)

// reportControl records why the control server is out of reach, or with nil that
// it has answered. It logs each new cause once.
func (a *agent) reportControl(failure error) {
	var cause string
	if failure != nil {
		cause = fmt.Sprintf("cannot reach %s: %s", a.identity.Server, varying.ReplaceAllString(failure.Error(), ""))
	}
	a.mu.Lock()
	changed := a.controlError != cause
	a.controlError = cause
	a.mu.Unlock()
	if changed && failure != nil {
		a.logger.Warn("the control server is out of reach", "cause", cause)
	}
}
