package admission

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/test/apiserver"
)

const (
	tailnet = v1alpha1.KindTailnet
	ingress = v1alpha1.KindTailnetIngress
	egress  = v1alpha1.KindTailnetEgress
	site    = v1alpha1.KindTailnetSite
	gateway = v1alpha1.KindTailnetGateway
	grant   = v1alpha1.KindTailnetGrant
)

var server *apiserver.Server

func TestMain(m *testing.M) {
	var err error
	server, err = apiserver.Start(apiserver.Options{})
	if err == nil {
		m.Run()
		err = errors.Join(server.Stop(), goleak.Find())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sample returns the kind's manifest in testdata, which sets nearly every field, after edits such as
// "spec.exposes[0].port = 80; spec.tls = null". Values are YAML, and null removes a field.
func sample(t *testing.T, kind, edits string) *unstructured.Unstructured {
	t.Helper()
	text, err := os.ReadFile("testdata/" + kind + ".yaml")
	must(t, err)
	u := &unstructured.Unstructured{}
	must(t, yaml.Unmarshal(text, u))
	for edit := range strings.SplitSeq(edits, "; ") {
		if edit == "" {
			continue
		}
		path, text, _ := strings.Cut(edit, " = ")
		var value any
		must(t, yaml.Unmarshal([]byte(text), &value))
		set(u.Object, strings.FieldsFunc(path, func(r rune) bool { return strings.ContainsRune(".[]", r) }), value)
	}
	return u
}

func set(parent any, path []string, value any) any {
	if len(path) == 0 {
		return value
	}
	if items, ok := parent.([]any); ok {
		i, _ := strconv.Atoi(path[0])
		items[i] = set(items[i], path[1:], value)
		return items
	}
	fields, ok := parent.(map[string]any)
	if !ok {
		fields = map[string]any{}
	}
	fields[path[0]] = set(fields[path[0]], path[1:], value)
	if fields[path[0]] == nil {
		delete(fields, path[0])
	}
	return fields
}

// list is a YAML list of n items, in which # stands for a count from 1.
func list(n int, item string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", strconv.Itoa(i+1))
	}
	return "[" + strings.Join(items, ", ") + "]"
}

func offline(t *testing.T, u *unstructured.Unstructured) *manifest.Set {
	t.Helper()
	text, err := yaml.Marshal(u.Object)
	must(t, err)
	read, err := manifest.Read([]string{"-"}, bytes.NewReader(text), manifest.Options{})
	must(t, err)
	return read
}

func online(t *testing.T, u *unstructured.Unstructured) error {
	return server.Client().Create(t.Context(), u, client.DryRunAll, client.FieldValidation("Strict"))
}

// accept checks that both take the object and give it the same spec, which it returns as JSON.
func accept(t *testing.T, u *unstructured.Unstructured) string {
	t.Helper()
	read := offline(t, u)
	if err := online(t, u); err != nil || len(read.Objects) != 1 {
		t.Fatalf("want it accepted\nAPI server: %v\nreader: %v", err, read.Rejections)
	}
	stored, err := server.Client().Scheme().New(u.GroupVersionKind())
	must(t, err)
	text, err := u.MarshalJSON()
	must(t, err)
	if err := json.Unmarshal(text, stored); err != nil {
		t.Fatalf("the API server accepts an object that does not decode: %v", err)
	}
	if diff := cmp.Diff(specOf(t, stored), specOf(t, read.Objects[0])); diff != "" {
		t.Errorf("specs differ (-API server +reader):\n%s", diff)
	}
	return specOf(t, stored)
}

func specOf(t *testing.T, object runtime.Object) string {
	t.Helper()
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	must(t, err)
	text, err := json.Marshal(fields["spec"])
	must(t, err)
	return string(text)
}

// refuse checks that both refuse the object over that field with that rule, and blame the same fields.
func refuse(t *testing.T, u *unstructured.Unstructured, field, rule string) {
	t.Helper()
	read := offline(t, u)
	err := online(t, u)
	status, refused := errors.AsType[*apierrors.StatusError](err)
	if !refused || len(read.Rejections) != 1 {
		t.Fatalf("want it refused\nAPI server: %v\nreader: %v", err, read.Rejections)
	}
	rejection := read.Rejections[0]
	if !strings.Contains(err.Error(), field) || !strings.Contains(err.Error(), rule) {
		t.Errorf("API server: %v\nwant %q and %q", err, field, rule)
	}
	if !slices.ContainsFunc(rejection.Violations, func(v manifest.Violation) bool {
		return v.Field == field && strings.Contains(v.Rule, rule)
	}) {
		t.Errorf("reader: %v\nwant %q and %q", rejection, field, rule)
	}
	if !apierrors.IsInvalid(err) {
		return // strict decoding names its fields in the message alone
	}
	there := map[string]bool{}
	here := map[string]bool{}
	for _, cause := range status.ErrStatus.Details.Causes {
		if cause.Field != "<nil>" && cause.Field != "" {
			there[cause.Field] = true
		}
	}
	for _, v := range rejection.Violations {
		here[v.Field] = true
	}
	if diff := cmp.Diff(there, here); diff != "" {
		t.Errorf("fields at fault differ (-API server +reader):\n%s", diff)
	}
}
