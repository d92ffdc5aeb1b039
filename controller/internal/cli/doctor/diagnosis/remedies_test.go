package diagnosis

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// healthy has the reasons of conditions that are as they should be, and of events.
var healthy = strings.Fields(`
	Ready Compatible Database CannotVerify Rendered Applied InSync FreshRuntimeReady NotProbed TagKnown Granted
	Restricted Connected NoOverlap NotNeeded Reachable KeyValid Written RolledOut Serving PodTemplateCurrent Observed
	PolicyDriftOverwritten KeyLeftBehind NodeReplaced NodeLeftBehind DNSImageIgnored CreationFailed LeftBehind`)

func TestEveryReasonOfTheAPIHasARemedyOrNeedsNone(t *testing.T) {
	declared := declaredReasons(t)
	for _, reason := range declared {
		if known := remedyFor("", reason).Reasons != nil; known == slices.Contains(healthy, reason) {
			t.Errorf("%s must be in either Remedies or healthy", reason)
		}
	}
	for _, reason := range healthy {
		if !slices.Contains(declared, reason) {
			t.Errorf("the API has no reason %s", reason)
		}
	}
}

func declaredReasons(t *testing.T) []string {
	t.Helper()
	files, err := filepath.Glob("../../../../api/v1alpha1/*.go")
	if err != nil {
		t.Fatal(err)
	}
	var declared []string
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.ValueSpec); ok && strings.HasPrefix(spec.Names[0].Name, "Reason") {
				reason, _ := strconv.Unquote(spec.Values[0].(*ast.BasicLit).Value)
				declared = append(declared, reason)
			}
		}
	}
	return declared
}
