package main

import (
	"strings"

	"github.com/tailmoor/tailmoor/controller/internal/cli/doctor/diagnosis"
)

// remedies has a section for each link.
func remedies() string {
	var b strings.Builder
	var link diagnosis.Link
	for _, remedy := range diagnosis.Remedies {
		if remedy.Link != link {
			link = remedy.Link
			title := strings.ToUpper(string(link[:1])) + string(link[1:])
			b.WriteString("\n### " + title + "\n" + header("Reason", "What to do"))
		}
		reasons := code(strings.Join(remedy.Reasons, "`, `"))
		if remedy.Kind != "" {
			reasons += " on a " + remedy.Kind
		}
		fix := remedy.Fix
		if remedy.SourceFix != "" {
			fix += " **On an Ingress or a Service:** " + remedy.SourceFix
		}
		b.WriteString(row(reasons, fix))
	}
	return b.String()
}
