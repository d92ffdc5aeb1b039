package condition

import (
	"fmt"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// Because is the reason and the message of a condition.
func Because(reason, message string) plan.Problem {
	return plan.Problem{Reason: reason, Message: message}
}

// Becausef is [Because] with a formatted message.
func Becausef(reason, format string, args ...any) plan.Problem {
	return Because(reason, fmt.Sprintf(format, args...))
}
