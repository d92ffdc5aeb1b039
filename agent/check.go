package agent

import (
	"fmt"
	"strings"
	"time"

	"github.com/tailmoor/tailmoor/agent/internal/watch"
	"github.com/tailmoor/tailmoor/envelope"
)

// Report describes a valid envelope.
type Report struct {
	// Version is the one that the envelope declares.
	Version int
	// Role is ingress, egress or gateway.
	Role   string
	Digest string
	// Access has a sentence for each target or route that has access, about whom it admits now.
	Access []string
	// Warnings name the files that are missing or unusable on this machine.
	Warnings []error
}

// Check validates an envelope and the files that it names. It writes nothing
// and contacts nobody. The error is a *RejectedError.
func Check(configFile string) (Report, error) {
	cfg, err := loadConfig(configFile, nil)
	if err != nil {
		return Report{}, &RejectedError{Cause: err}
	}
	e := cfg.envelope
	report := Report{Version: e.Version, Role: roleOf(e), Digest: cfg.digest, Access: describeAccess(e, time.Now())}
	if _, err := readTrust(e.Node.CAFile); err != nil {
		report.Warnings = append(report.Warnings, err)
	}
	if path := e.Node.AuthKeyFile; path != "" {
		if _, err := parseKey(path, watch.Read(path)); err != nil {
			report.Warnings = append(report.Warnings, fmt.Errorf("node.authKeyFile: %w", err))
		}
	}
	files := new(watch.Cache).ReadAll(cfg.rolePaths())
	for _, field := range roleFiles(e) {
		if err := files[*field.path].Err; err != nil {
			report.Warnings = append(report.Warnings, fmt.Errorf("%s: %w", field.name, err))
		}
	}
	report.Warnings = append(report.Warnings, checkRoleFiles(e, files)...)
	return report, nil
}

func describeAccess(e *envelope.Envelope, now time.Time) []string {
	var lines []string
	describe := func(what string, access *envelope.Access, restricted bool) {
		if access == nil {
			return
		}
		allowed := e.SetsInForce(access.Allow, now)
		admitted := strings.Join(allowed, ", ")
		switch listed := e.SetsInForce(access.RestrictedTo, now); {
		case len(allowed) == 0:
			admitted = "nobody"
		case len(listed) > 0:
			admitted += ", if they have the capability or are in " + strings.Join(listed, ", ")
		case restricted:
			admitted += ", if they have the capability"
		}
		lines = append(lines, what+" admits "+admitted)
	}
	for _, t := range e.Targets {
		describe("target "+t.Name, t.Access, t.Restricted)
	}
	for _, r := range e.Routes {
		describe("route "+r.ID, r.Access, r.Restricted)
	}
	return lines
}
