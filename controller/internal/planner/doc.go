// Package planner runs the plan of a Tailnet whenever its input changes, and puts the result in the
// store. It is the controller's one caller of plan.Plan. It reads only caches and writes nothing, so no
// decision waits for Headscale or the API server.
package planner
