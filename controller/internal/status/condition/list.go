package condition

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// maxMessage bounds a message, which may quote an agent or Headscale.
const maxMessage = 8000

// List has all the conditions of one status. What it lacks is removed from the status.
type List []metav1.Condition

// Set adds or replaces a condition.
func (c *List) Set(conditionType string, status metav1.ConditionStatus, why plan.Problem) {
	*c = slices.DeleteFunc(slices.Clone(*c), func(other metav1.Condition) bool { return other.Type == conditionType })
	*c = append(*c, metav1.Condition{Type: conditionType, Status: status, Reason: why.Reason, Message: why.Message})
}

// SetFromProblem sets a condition that is False with a problem, and else True.
func (c *List) SetFromProblem(conditionType string, problem plan.Problem, reason, message string) {
	if problem.Exists() {
		c.Set(conditionType, metav1.ConditionFalse, problem)
	} else {
		c.Set(conditionType, metav1.ConditionTrue, Because(reason, message))
	}
}

// Failure returns the reason and message of a condition that is False.
func (c List) Failure(conditionType string) plan.Problem {
	if found := meta.FindStatusCondition(c, conditionType); found != nil && found.Status == metav1.ConditionFalse {
		return Because(found.Reason, found.Message)
	}
	return plan.Problem{}
}

// Replacing returns the conditions for a status, with the times of the old
// ones where nothing has flipped.
func (c List) Replacing(old []metav1.Condition, generation int64) []metav1.Condition {
	merged := slices.DeleteFunc(slices.Clone(old), func(o metav1.Condition) bool {
		return meta.FindStatusCondition(c, o.Type) == nil
	})
	for _, condition := range c {
		condition.ObservedGeneration = generation
		condition.Message = Clip(condition.Message, maxMessage)
		meta.SetStatusCondition(&merged, condition)
	}
	return merged
}

var headscaleKey = regexp.MustCompile(`hskey-(api|auth)-[\w-]+`)

// Clip makes a message fit to be shown. What it quotes may be anything.
func Clip(text string, limit int) string {
	text = headscaleKey.ReplaceAllLiteralString(text, "[key]")
	if len(text) > limit {
		text = text[:limit] + "..."
	}
	return strings.ToValidUTF8(text, "?")
}

// Some lists as many items as a condition has room for, in order.
func Some(items []string) string {
	const most = 10
	items = slices.Compact(slices.Sorted(slices.Values(items)))
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}

// Join joins as many items as a condition has room for, and counts the others.
func Join(items []string) string {
	const (
		maxSize = 6000
		longest = 400
	)
	var listed []string
	size := 0
	for i, item := range items {
		if len(item) > longest {
			item = item[:longest] + "..."
		}
		size += len(item) + len("; ")
		if size > maxSize {
			listed = append(listed, fmt.Sprintf("and %d more", len(items)-i))
			break
		}
		listed = append(listed, item)
	}
	return strings.Join(listed, "; ")
}
