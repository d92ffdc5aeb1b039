package diagnosis

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// WriteJSON writes the report for programs.
func WriteJSON(w io.Writer, r Report) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(r)
}

// WriteText writes the report for people.
func WriteText(w io.Writer, r Report) error {
	var b strings.Builder
	switch c := r.Controller; {
	case c.Problem != nil:
		fmt.Fprintf(&b, "Controller in %s: BROKEN\n", c.Namespace)
		writeFinding(&b, "  ", "Broken", *c.Problem)
	case c.Leader != "":
		fmt.Fprintf(&b, "Controller in %s: ok\n", c.Namespace)
	default:
		b.WriteString("Controller: its Lease was not seen\n")
	}
	for _, warning := range r.Controller.Warnings {
		writeFinding(&b, "  ", "Warning", warning)
	}
	if len(r.Upgrade) > 0 {
		b.WriteString("\nWhen the agents are upgraded:\n")
	}
	for _, o := range r.Upgrade {
		fmt.Fprintf(&b, "  %s\n", o.title())
		for _, warning := range o.Warnings {
			writeFinding(&b, "    ", "Warning", warning)
		}
	}
	for _, t := range r.Tailnets {
		b.WriteString("\n")
		writeTree(&b, t)
	}
	for _, o := range r.Sources {
		b.WriteString("\n")
		writeObject(&b, "", "  ", o)
	}
	b.WriteString("\n")
	if r.Namespace != "" {
		fmt.Fprintf(&b, "Of ingresses and egresses, only those in the namespace %s are shown.\n", r.Namespace)
	}
	if len(r.Hidden) > 0 {
		fmt.Fprintf(&b, "You may not list these kinds: %s.\n", strings.Join(r.Hidden, ", "))
	}
	switch {
	case r.Broken > 0:
		fmt.Fprintf(&b, "Broken: %d.\n", r.Broken)
	case len(r.Tailnets) == 0:
		b.WriteString("There are no objects.\n")
	default:
		b.WriteString("Nothing is broken.\n")
	}
	_, err := io.WriteString(w, b.String())
	return err
}

func writeTree(b *strings.Builder, t tree) {
	switch {
	case t.Unseen:
		fmt.Fprintf(b, "Tailnet %s: not seen\n", plain(t.Name))
	case len(t.Objects) == 0:
		writeObject(b, "", "  ", t.object)
	default:
		writeObject(b, "", "│ ", t.object)
	}
	for i, o := range t.Objects {
		if i < len(t.Objects)-1 {
			writeObject(b, "├── ", "│     ", o)
		} else {
			writeObject(b, "└── ", "      ", o)
		}
	}
}

func writeObject(b *strings.Builder, branch, indent string, o object) {
	state := "ok"
	if o.Problem != nil {
		state = "BROKEN"
	}
	fmt.Fprintf(b, "%s%s: %s", branch, o.title(), state)
	if len(o.Details) > 0 {
		fmt.Fprintf(b, " (%s)", plain(strings.Join(o.Details, ", ")))
	}
	b.WriteString("\n")
	if o.Problem != nil {
		writeFinding(b, indent, "Broken", *o.Problem)
	}
	for _, warning := range o.Warnings {
		writeFinding(b, indent, "Warning", warning)
	}
}

// title names the objects that the user wrote first.
func (o object) title() string {
	name := func(ref plan.Ref) string { return ref.Kind + " " + strings.TrimPrefix(ref.Namespace+"/"+ref.Name, "/") }
	var sources []string
	for _, source := range o.For {
		sources = append(sources, name(source))
	}
	if len(sources) == 0 {
		return name(o.Ref)
	}
	return strings.Join(sources, ", ") + ", as " + name(o.Ref)
}

func writeFinding(b *strings.Builder, indent, severity string, f finding) {
	fmt.Fprintf(b, "%s%s at %s (%s): %s\n", indent, severity, f.Link, plain(f.Reason), plain(f.Message))
	fmt.Fprintf(b, "%sFix: %s\n", indent, plain(f.Fix))
}

// plain keeps text on its line and out of the terminal's controls. A message may quote a tenant's agent.
func plain(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}
