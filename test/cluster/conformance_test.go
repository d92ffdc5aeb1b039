//go:build e2e && conformance

package cluster_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/test/cluster"
)

func TestConformance(t *testing.T) {
	folder := os.Getenv("CONFORMANCE_LOGS")
	if folder == "" {
		t.Fatal("CONFORMANCE_LOGS is not set: use make conformance")
	}
	options := cluster.ConformanceOptions{Folder: folder, Progress: os.Stdout}
	// No shell has read these, so a pattern needs no quotes. It may still have them.
	for arg := range strings.FieldsSeq(os.Getenv("CONFORMANCE_ARGS")) {
		options.Args = append(options.Args, strings.Trim(arg, `"'`))
	}
	options.Verbose = slices.Contains(options.Args, "-v")
	options.Args = slices.DeleteFunc(options.Args, func(arg string) bool { return arg == "-v" })
	c := cluster.For(t)
	c.Conformance(t, c.Tailnet(t, cluster.TailnetOptions{}), options)
}
