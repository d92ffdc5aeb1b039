package translator

import (
	"github.com/tailmoor/tailmoor/controller/internal/translator"
	"github.com/tailmoor/tailmoor/controller/manifest"
	"github.com/tailmoor/tailmoor/controller/plan"
)

// Expand returns the objects as they are once the controller has made, changed and deleted generated ingresses.
// There is a status for each Ingress and Service that has our class, or was evidently meant to,
// oldest first. It accepts one only if all of it is published.
func Expand(objects []manifest.Object) ([]manifest.Object, []plan.Status) {
	expanded, translations := translator.Expand(objects)
	var statuses []plan.Status
	for _, t := range translations {
		statuses = append(statuses, t.Status())
	}
	return expanded, statuses
}
