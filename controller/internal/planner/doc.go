// Package planner runs the plan for each Tailnet whenever its input changes,
// and wakes the reconcilers of just those objects whose part has changed. It
// reads only caches, so that nothing it decides waits for Headscale.
package planner
