// Package planner runs the controller's two pure steps whenever their input changes, and puts the results
// in the store: translator.Translate for all Ingresses and Services, and then plan.Plan for each Tailnet.
// It is the controller's one caller of both. It reads only caches and writes nothing, so no decision waits
// for Headscale or the API server.
package planner
