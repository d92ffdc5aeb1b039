// Package render is the command `controller render`: the plan for a set of manifests, worked out
// with no cluster and no Headscale, for people or as JSON.
//
// It decides nothing itself. Package manifest admits the objects, and package plan plans them.
package render
