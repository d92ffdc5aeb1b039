package demo

import (
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// printer writes all that the demo shows.
type printer struct{ w io.Writer }

// line keeps what comes from manifests and backends from starting a line or steering the terminal.
func (p printer) line(format string, args ...any) {
	fmt.Fprintln(p.w, strings.Map(func(r rune) rune {
		if strconv.IsPrint(r) {
			return r
		}
		return ' '
	}, fmt.Sprintf(format, args...)))
}

func (p printer) started(tailnet string, realHeadscale bool, notes []string) {
	control := "a stand-in for Headscale"
	if realHeadscale {
		control = "a real Headscale"
	}
	p.line("Running the Tailnet %s inside this machine, on %s, and joining it as %s.", tailnet, control, user)
	for _, note := range notes {
		p.line("Note: %s", note)
	}
}

func (p printer) rejections(rejected []plan.Status) {
	for _, v := range rejected {
		p.line("")
		p.line("%s", title(v.Ref))
		p.line("  REJECTED %s: %s", v.Reason, v.Message)
	}
}

// results returns the number of checks that failed.
func (p printer) results(sections []section, rejected []plan.Status) int {
	count := map[outcome]int{}
	for _, s := range sections {
		p.line("")
		p.line("%s", s.title)
		for _, c := range s.checks {
			count[c.outcome]++
			p.line("  %-8s %s", c.outcome, c.subject)
			p.line("  %-8s %s", "", c.detail)
			if c.command != "" {
				p.line("  %-8s %s", "", c.command)
			}
		}
	}
	p.rejections(rejected)
	total := fmt.Sprintf("%d answered", count[outcomeOK])
	for _, part := range []struct {
		n    int
		what string
	}{
		{count[outcomeRefused], "refused by policy"}, {count[outcomeUntried], "untried"},
		{count[outcomeFailed], "failed"}, {len(rejected), "rejected"},
	} {
		if part.n > 0 {
			total += fmt.Sprintf(", %d %s", part.n, part.what)
		}
	}
	p.line("")
	p.line("%s.", total)
	return count[outcomeFailed]
}

func (p printer) ready(a *access) {
	p.line("")
	p.line("Ready. The device of %s is the SOCKS5 proxy at %s. Press Ctrl-C to stop.", user, a.SOCKS5)
}

func title(ref plan.Ref) string {
	if ref.Namespace == "" {
		return ref.Kind + " " + ref.Name
	}
	return ref.Kind + " " + ref.Namespace + "/" + ref.Name
}

var plainWord = regexp.MustCompile(`^[\w./:@=+-]+$`)

// shellWord quotes text for a POSIX shell, if it needs that.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
