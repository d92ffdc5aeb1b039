package admission

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"

	"github.com/tailmoor/tailmoor/test/apiserver"
)

type schema = apiextensionsv1.JSONSchemaProps

// eachField visits the root of each kind and all of its spec. A list's path leads to its first item.
func eachField(t *testing.T, visit func(kind, path string, s schema)) {
	t.Helper()
	crds, err := apiserver.CRDs(nil)
	must(t, err)
	var walk func(kind, path string, s schema)
	walk = func(kind, path string, s schema) {
		visit(kind, path, s)
		for name, child := range s.Properties {
			walk(kind, path+"."+name, child)
		}
		if s.Items != nil {
			walk(kind, path+"[0]", *s.Items.Schema)
		}
	}
	for _, crd := range crds {
		root := *crd.Spec.Versions[0].Schema.OpenAPIV3Schema
		visit(crd.Spec.Names.Kind, "", root)
		walk(crd.Spec.Names.Kind, "spec", root.Properties["spec"])
	}
}

// alternativeWith returns the edit that gives a sample a field for which it has an alternative.
func alternativeWith(path string) string {
	switch {
	case strings.HasPrefix(path, "spec.tls.issuerRef."):
		return "spec.tls = {issuerRef: {name: ca}}; "
	case strings.HasPrefix(path, "spec.target.hosts"):
		return "spec.target = {hosts: [a.example.com]}; "
	}
	return ""
}

func TestBounds(t *testing.T) {
	t.Parallel()
	eachField(t, func(kind, path string, s schema) {
		try := func(value, rule string) {
			t.Run(fmt.Sprintf("%s %s %.12s", kind, path, value), func(t *testing.T) {
				t.Parallel()
				refuse(t, sample(t, kind, alternativeWith(path)+path+" = "+value), path, rule)
			})
		}
		switch {
		case s.Type == "array" && s.MaxItems == nil:
			t.Errorf("%s %s has no maximum", kind, path)
		case s.Type == "array" && s.Items.Schema.Type == "object":
			try(list(int(*s.MaxItems)+1, "{}"), "Too many")
		case s.Type == "array":
			try(list(int(*s.MaxItems)+1, "a#"), "Too many")
		case s.MaxProperties != nil:
			try("{"+strings.Trim(list(int(*s.MaxProperties)+1, "a#: '1'"), "[]")+"}", "Too many")
		case s.MaxLength != nil:
			try(strings.Repeat("a", int(*s.MaxLength)+1), "Too long")
		case s.Enum != nil:
			try("other", "Unsupported value")
		case s.Minimum != nil:
			try(fmt.Sprint(*s.Minimum-1), "greater than or equal to")
			if s.Maximum != nil {
				try(fmt.Sprint(*s.Maximum+1), "less than or equal to")
			}
		}
	})
}

// Text of a spec ends up in policies, zones, hosts files and paths, where a second line is a second entry.
func TestNoTextFieldTakesASecondLine(t *testing.T) {
	t.Parallel()
	notes := regexp.MustCompile(`^spec\.(description|headscale\.version|proxy\.tolerations.*)$`)
	eachField(t, func(kind, path string, s schema) {
		if s.Type != "string" || notes.MatchString(path) {
			return
		}
		t.Run(kind+" "+path, func(t *testing.T) {
			t.Parallel()
			var value any = sample(t, kind, "").Object
			for _, step := range strings.Split(strings.ReplaceAll(path, "[0]", ".0"), ".") {
				switch parent := value.(type) {
				case []any:
					value = parent[0]
				case map[string]any:
					value = parent[step]
				}
			}
			good, _ := value.(string)
			refuse(t, sample(t, kind, fmt.Sprintf("%s%s = %q", alternativeWith(path), path, good+"\n")), path, "")
		})
	})
}

func TestEveryRuleRefusesSomeManifest(t *testing.T) {
	t.Parallel()
	var said strings.Builder
	for _, c := range refusals {
		fmt.Fprintln(&said, offline(t, sample(t, c.kind, c.edits)).Rejections)
	}
	eachField(t, func(kind, path string, s schema) {
		for _, rule := range s.XValidations {
			if rule.Message == "" || !strings.Contains(said.String(), rule.Message) {
				t.Errorf("%s %s: no manifest is refused with %q", kind, path, rule.Message)
			}
		}
	})
}

func TestReaderHasTheShippedCRDs(t *testing.T) {
	shipped, err := filepath.Glob("../../../deploy/crds/tsunaro.io_*.yaml")
	if err != nil || len(shipped) != 6 {
		t.Fatalf("found the CRDs %v (%v), want six", shipped, err)
	}
	for _, path := range shipped {
		want, err := os.ReadFile(path)
		must(t, err)
		got, err := os.ReadFile("../../../controller/internal/manifest/admission/crds/" + filepath.Base(path))
		must(t, err)
		if string(got) != string(want) {
			t.Errorf("the reader's copy of %s differs: run make generate", path)
		}
	}
}

func TestWhatKubectlGetShows(t *testing.T) {
	api, err := discovery.NewDiscoveryClientForConfig(server.Config())
	must(t, err)
	served, err := api.ServerResourcesForGroupVersion("tsunaro.io/v1alpha1")
	must(t, err)
	crds, err := apiserver.CRDs(nil)
	must(t, err)
	got := map[string]string{}
	for _, crd := range crds {
		kind := crd.Spec.Names.Kind
		plural := crd.Spec.Names.Plural
		got[kind] = string(crd.Spec.Scope) + ":"
		for _, column := range crd.Spec.Versions[0].AdditionalPrinterColumns {
			if column.Priority == 0 { // The others take -o wide.
				got[kind] += " " + strings.ToUpper(column.Name)
			}
		}
		if !slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool {
			return r.Name == plural && slices.Equal(r.Categories, []string{"tailmoor"})
		}) {
			t.Errorf("%s is not served in the category tailmoor", plural)
		}
		if !slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool {
			return r.Name == plural+"/status"
		}) {
			t.Errorf("%s has no status subresource", plural)
		}
	}
	want := map[string]string{
		tailnet: "Cluster: SERVER APIKEY COMPAT POLICY AGE",
		ingress: "Namespaced: HOSTNAME HOSTS READY REASON AGE",
		egress:  "Namespaced: TAG HOSTNAME READY REASON AGE",
		site:    "Cluster: TAILNET OWNER READY AGE",
		gateway: "Cluster: HOSTNAME SUSPENDED READY REASON AGE",
		grant:   "Cluster: TAILNET EXPIRES READY AGE",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("scopes and columns (-want +got):\n%s", diff)
	}
}

func TestStatusRefusesATimeThatWouldNotDecode(t *testing.T) {
	u := sample(t, ingress, "metadata.name = timed")
	must(t, server.Client().Create(t.Context(), u))
	t.Cleanup(func() { must(t, server.Client().Delete(context.WithoutCancel(t.Context()), u)) })
	for text, accepted := range map[string]bool{"2030-01-02T03:04:05Z": true, "2030-01-02t03:04:05z": false} {
		u.Object["status"] = map[string]any{"tlsNotAfter": text}
		if err := server.Client().Status().Update(t.Context(), u); (err == nil) != accepted {
			t.Errorf("tlsNotAfter %s: got %v, want accepted = %v", text, err, accepted)
		}
	}
}
