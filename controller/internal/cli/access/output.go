package access

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"sigs.k8s.io/yaml"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/cli/inquiry"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
)

// An output writes each answer either as JSON or for people.
type output struct {
	w    io.Writer
	json bool
}

// A page is text for a terminal. All of it may come from a tenant, who can edit their own envelope.
type page struct{ strings.Builder }

func (p *page) line(format string, args ...any) {
	p.WriteString(texts.Plain(fmt.Sprintf(format, args...)) + "\n")
}

// paragraph writes nothing without lines.
func (p *page) paragraph(lines ...string) {
	if len(lines) > 0 {
		p.WriteString("\n")
	}
	for _, line := range lines {
		p.line("%s", line)
	}
}

// table leaves out the columns that have nothing below the first row.
func (p *page) table(rows [][]string) {
	used := make([]bool, len(rows[0]))
	for _, row := range rows[1:] {
		for i, cell := range row {
			used[i] = used[i] || cell != ""
		}
	}
	var aligned strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		var cells []string
		for i, cell := range row {
			if used[i] {
				cells = append(cells, texts.Plain(cmp.Or(cell, "-")))
			}
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush() // A Builder does not fail.
	p.WriteString(aligned.String())
}

// write takes the answer in its form for programs, and the function that puts it on a page.
func write[T any](o output, answer T, fill func(*page)) error {
	if o.json {
		encoder := json.NewEncoder(o.w)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(answer)
	}
	var p page
	fill(&p)
	_, err := io.WriteString(o.w, p.String())
	return err
}

func (o output) whoCan(answer inquiry.WhoCan) error {
	return write(o, answer, func(p *page) {
		if len(answer.Admitted) == 0 {
			p.line("Nobody gets in to %s.", answer.Host)
		} else {
			p.entries(answer.Admitted)
		}
		if len(answer.Blocked) > 0 {
			p.paragraph("The agent would admit these too, but no rule of the policy lets them connect:")
			p.entries(answer.Blocked)
		}
		p.paragraph(slices.Concat(answer.Notes, answer.Unobserved)...)
	})
}

func (p *page) entries(entries []inquiry.Entry) {
	rows := [][]string{{"WHO", "AS", "ADMITTED BY", "UNTIL", "ONLY ON", "ONLY FROM", "AND BY"}}
	for _, e := range entries {
		until := "no end"
		if !e.Until.IsZero() {
			until = inquiry.Timestamp(e.Until)
		}
		rows = append(rows, []string{e.Who, e.Source, e.By, until, some(e.On), some(e.Devices), e.Also})
	}
	p.table(rows)
}

// some keeps a cell short. The JSON has all.
func some(items []string) string {
	const most = 4
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most-1], ", "), len(items)-most+1)
	}
	return strings.Join(items, ", ")
}

func (o output) why(answer inquiry.Why) error {
	return write(o, answer, func(p *page) {
		var fixes []string
		unseen := false
		rows := [][]string{{"LINK", "STATE", "DETAIL"}}
		for _, link := range answer.Links {
			rows = append(rows, []string{link.Name, string(link.State), link.Detail})
			unseen = unseen || link.State == inquiry.StateUnknown
			if link.Fix != "" {
				fixes = append(fixes, fmt.Sprintf("Fix (%s): %s", link.Name, link.Fix))
			}
		}
		switch {
		case !answer.Allowed:
			p.line("No: %s can't use %s. The first missing link: %s.", answer.User, answer.URL, answer.Missing)
		case unseen:
			p.line("Yes, as far as can be seen: %s can use %s.", answer.User, answer.URL)
		default:
			p.line("Yes: %s can use %s.", answer.User, answer.URL)
		}
		p.WriteString("\n")
		p.table(rows)
		p.paragraph(slices.Concat(fixes, answer.Notes, answer.Unobserved)...)
	})
}

func (o output) list(all listing, withTailnets bool) error {
	return write(o, all, func(p *page) {
		rows := [][]string{{"HOST", "TAILNET", "SOURCE", "READY", "WHO MAY USE IT"}}
		for _, host := range all.Hosts {
			ready := "yes"
			if !host.Ready {
				ready = "no (" + host.Problem.Reason + ")"
			}
			if !withTailnets {
				host.Tailnet = ""
			}
			who := cmp.Or(some(slices.Compact(slices.Sorted(slices.Values(texts.Of(host.Who))))), "nobody")
			rows = append(rows, []string{host.Name, host.Tailnet, some(host.Sources), ready, who})
		}
		if len(all.Hosts) == 0 {
			p.line("No names are published.")
		} else {
			p.table(rows)
		}
		p.paragraph(all.Unobserved...)
	})
}

func (o output) manifest(grant *v1alpha1.TailnetGrant) error {
	text, err := yaml.Marshal(grant)
	if err != nil {
		return err
	}
	return write(o, grant, func(p *page) { p.Write(text) })
}

func (o output) granted(g granted, r Request) error {
	return write(o, g, func(p *page) {
		if g.InForce {
			p.line("The TailnetGrant %s opens %s to %s.", g.Grant, g.Host, g.User)
		} else {
			p.line("The TailnetGrant %s is made for %s and %s.", g.Grant, g.User, g.Host)
		}
		p.paragraph("  Link:  "+g.URL, fmt.Sprintf("  Ends:  %s, in %s", inquiry.Timestamp(g.ExpiresAt), r.For))
		p.paragraph(g.Notes...)
	})
}

func (o output) revoked(r revoked) error {
	return write(o, r, func(p *page) {
		for _, name := range r.Deleted {
			p.line("The TailnetGrant %s is deleted.", name)
		}
		for _, name := range r.Edited {
			p.line("The TailnetGrant %s no longer opens %s to %s.", name, r.Host, r.User)
		}
		for _, note := range r.Notes {
			p.line("%s", note)
		}
		if len(r.Remaining) > 0 {
			p.paragraph("They still get in:")
			p.entries(r.Remaining)
		}
	})
}
