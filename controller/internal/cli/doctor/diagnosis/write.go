package diagnosis

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/texts"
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
	case c.Leader != "" || c.Running:
		fmt.Fprintf(&b, "Controller in %s: ok\n", c.Namespace)
	default:
		b.WriteString("Controller: its Lease was not seen, so it is not known whether it runs\n")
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
	writeConclusion(&b, r)
	_, err := io.WriteString(w, b.String())
	return err
}

func writeConclusion(b *strings.Builder, r Report) {
	if r.Namespace != "" {
		fmt.Fprintf(b, "Of ingresses and egresses, only those in the namespace %s are shown.\n", r.Namespace)
	}
	if len(r.Hidden) > 0 {
		fmt.Fprintf(b, "You may not list these kinds: %s.\n", strings.Join(r.Hidden, ", "))
	}
	for _, line := range r.Unchecked {
		fmt.Fprintln(b, texts.Plain(line))
	}
	switch {
	case r.Broken > 0:
		fmt.Fprintf(b, "Broken: %d.\n", r.Broken)
	case len(r.Tailnets) == 0:
		b.WriteString("There are no objects.\n")
	case !r.isCertain():
		b.WriteString("No fault was found, but there may be one: see the warnings, and what could not be seen.\n")
	default:
		b.WriteString("Nothing is broken.\n")
	}
}

func writeTree(b *strings.Builder, t tree) {
	switch {
	case t.Unseen:
		fmt.Fprintf(b, "Tailnet %s: not seen\n", texts.Plain(t.Name))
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
		fmt.Fprintf(b, " (%s)", texts.Plain(strings.Join(o.Details, ", ")))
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
	fmt.Fprintf(b, "%s%s at %s (%s): %s\n", indent, severity, f.Link, texts.Plain(f.Reason), texts.Plain(f.Message))
	fmt.Fprintf(b, "%sFix: %s\n", indent, texts.Plain(f.Fix))
}
