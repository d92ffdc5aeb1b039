// Package tailnetstatus works out the status of a Tailnet from its plan and what was seen. It is pure.
package tailnetstatus
