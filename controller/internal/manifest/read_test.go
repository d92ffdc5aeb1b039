package manifest_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/manifest"
)

const (
	siteYAML = `apiVersion: tsunaro.io/v1alpha1
kind: TailnetSite
metadata:
  name: depot
spec:
  tailnetRef: {name: corp}
  prefixes:
    - 10.20.0.0/24
  owner: Köln 🚢
`
	configYAML = `apiVersion: v1
kind: ConfigMap
metadata: {name: base}
data:
  policy: |
    {
    	"acls": [],
    ---
    }
`
	siteJSON = `{"apiVersion": "tsunaro.io\/v1alpha1", "kind": "TailnetSite", "metadata": {"name": "depot"},
	"spec": {"tailnetRef": {"name": "corp"}, "prefixes": ["10.20.0.0/24"], "owner": "K\u00f6ln \ud83d\udea2"}}`
	configJSON = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "base"},
	"data": {"policy": "{\n\t\"acls\": [],\n---\n}\n"}}`

	ingressYAML = `apiVersion: tsunaro.io/v1alpha1
kind: TailnetIngress
metadata:
  name: shop
spec:
  tailnetRef: {name: corp}
  allowFrom: [group:dev]
  exposes:
    - name: db
      port: 5432
      backend: {service: db, port: 5432}
`
)

func read(t *testing.T, text string) *manifest.Set {
	t.Helper()
	set, err := manifest.Read([]string{"-"}, strings.NewReader(text), manifest.Options{Namespace: "apps"})
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func names(set *manifest.Set) string {
	var all []string
	for _, o := range set.Objects {
		all = append(all, strings.TrimPrefix(o.GetNamespace()+"/"+o.GetName(), "/"))
	}
	return strings.Join(all, " ")
}

func item(text string) string {
	return "- " + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n  ") + "\n"
}

func asUTF16(text string, bigEndian bool) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + text)) {
		if bigEndian {
			unit = unit<<8 | unit>>8
		}
		out = append(out, byte(unit), byte(unit>>8))
	}
	return string(out)
}

func TestFormsOfTheSameInput(t *testing.T) {
	clean := siteYAML + "---\n" + configYAML
	want := read(t, clean)
	if names(want) != "depot apps/base" || want.Objects[0].(*v1alpha1.TailnetSite).Spec.Owner != "Köln 🚢" {
		t.Fatalf("the clean input gives %+v", want)
	}
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, text := range map[string]string{
		"BOM":          "\uFEFF" + clean,
		"CRLF":         crlf,
		"UTF-16LE":     asUTF16(crlf, false),
		"UTF-16BE":     asUTF16(clean, true),
		"joined files": "\uFEFF---\n" + siteYAML + "\uFEFF---\n" + configYAML,
		"empty documents": "# head\n---\n---\n" + siteYAML + "--- # next\n# nothing\n---\nnull\n---\n" +
			configYAML + "---\n",
		"end markers": "%YAML 1.1\n---\n" + siteYAML + "...\n---\n" + configYAML + "...\n",
		"anchors and merges": strings.Replace(clean, "metadata:\n  name: depot",
			"metadata:\n  <<: &m {name: other}\n  name: depot", 1),
		"null fields": strings.Replace(clean, "spec:\n",
			"  creationTimestamp: null\n  namespace:\nspec:\n  description:\n", 1),
		"namespace on a site": strings.Replace(clean, "spec:\n", "  namespace: apps\nspec:\n", 1),
		"List": "apiVersion: v1\nkind: List\nmetadata: {resourceVersion: \"\"}\nitems:\n" +
			item(siteYAML) + item(configYAML),
		"nested List": "apiVersion: v1\nkind: List\nitems:\n" +
			item("apiVersion: v1\nkind: List\nitems:\n"+item(siteYAML)) + item(configYAML),
		"empty List": "apiVersion: v1\nkind: List\nitems: []\n---\n" + clean,
		"typed list": "apiVersion: tsunaro.io/v1alpha1\nkind: TailnetSiteList\nitems:\n" +
			item(strings.SplitN(siteYAML, "\n", 3)[2]) + "---\n" + configYAML,
		"JSON stream":    siteJSON + "\n" + configJSON + "\n",
		"JSON in UTF-16": asUTF16(siteJSON+configJSON, false),
		"JSON List":      `{"apiVersion": "v1", "kind": "List", "items": [` + siteJSON + "," + configJSON + "]}",
		"flow style":     "{apiVersion: v1, kind: Pod}\n---\n" + clean,
		"other kinds":    "apiVersion: apps/v1\nkind: Deployment\nspec: {x: 1, x: 2}\n---\n" + clean,
		"others' kinds": "apiVersion: tailscale.com/v1alpha1\nkind: Tailnet\n---\napiVersion: " +
			"serving.knative.dev/v1\nkind: Service\n---\n" + clean,
		"others' kind of List": "apiVersion: example.com/v1\nkind: AllowList\nitems: [a]\n---\n" + clean,
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(want, read(t, text)); diff != "" {
				t.Errorf("(-clean +got):\n%s", diff)
			}
		})
	}
}

func TestClusterOutputKeepsItsStatusAndIsOlder(t *testing.T) {
	stored := strings.Replace(ingressYAML, "  name: shop\n", `  name: stored
  namespace: live
  creationTimestamp: "2090-01-02T03:04:05Z"
  generation: 7
  resourceVersion: "812"
  uid: 0b9f6d0e-0d0c-4c61-9f0b-0f5e6f0a1b2c
  managedFields:
    - {manager: kubectl, operation: Update, fieldsType: FieldsV1, fieldsV1: {"f:spec": {".": {}}}}
`, 1) + "status:\n  tag: tag:held\n"
	set := read(t, ingressYAML+"---\n"+stored+"---\n"+siteYAML)
	if got := names(set); got != "apps/shop live/stored depot" {
		t.Fatalf("got %q and %v", got, set.Rejections)
	}
	var got []string
	for _, o := range set.Objects {
		got = append(got, fmt.Sprint(o.GetCreationTimestamp().UTC().Format("2006 15:04:05 "), o.GetGeneration()))
	}
	if diff := cmp.Diff([]string{"2090 03:04:06 1", "2090 03:04:05 7", "2090 03:04:07 1"}, got); diff != "" {
		t.Errorf("ages and generations (-want +got):\n%s", diff)
	}
	if tag := set.Objects[1].(*v1alpha1.TailnetIngress).Status.Tag; tag != "tag:held" {
		t.Errorf("status.tag = %q, want it kept", tag)
	}
}

func TestCoreKindsAreAsStored(t *testing.T) {
	set := read(t,
		`{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {kept: YQ==, both: Yg==}, stringData: {both: text}}
---
{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {clusterIP: 10.96.0.9, ports: [{port: 80.0}]}}`)
	if len(set.Objects) != 2 {
		t.Fatal(set.Rejections)
	}
	secret := set.Objects[0].(*corev1.Secret)
	service := set.Objects[1].(*corev1.Service)
	if got := fmt.Sprintf("%s %s %d", secret.Type, secret.Data,
		len(secret.StringData)); got != "Opaque map[both:text kept:a] 0" {
		t.Errorf("the Secret is %s", got)
	}
	if port := service.Spec.Ports[0]; service.Spec.ClusterIP != "10.96.0.9" || port.Protocol != corev1.ProtocolTCP ||
		port.TargetPort.IntVal != 80 {
		t.Errorf("the Service is %+v", service.Spec)
	}
}

func TestPaths(t *testing.T) {
	t.Chdir(t.TempDir())
	object := func(name string) string {
		return `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"` + name + `"}}`
	}
	for path, name := range map[string]string{
		"m/b.yml":         "b",
		"m/a.yaml":        "a",
		"m/d.json":        "d",
		"m/e.txt":         "e",
		"m/c.yaml/x.yaml": "c",
		"deep/er/y.yaml":  "y",
	} {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755),
			os.WriteFile(path, []byte(object(name)), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	if err := errors.Join(os.Symlink("m", "link"), os.WriteFile("m/empty.yaml", nil, 0o644)); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		paths     string
		recursive bool
		want      string
	}{
		{"m", false, "a b d"},
		{"link", false, "a b d"},
		{"m/", true, "a b c d"},
		{".", true, "y a b c d"},
		{"m/e.txt - m/a.yaml", false, "e in a"},
		{"m/*.json m/b.*", false, "d b"},
		{"", false, `no input: name a file, a folder, or "-" for standard input`},
		{"gone.yaml", false, "stat gone.yaml: no such file or directory"},
		{
			"deep",
			false,
			"deep has no file that ends in .yaml, .yml, .json (the folders inside it are read only with recursion)",
		},
		{"- -", false, `"-" is given twice, but standard input can be read only once`},
		{"https://example.com/a.yaml", false, `a URL cannot be read: download it, or pipe it to "-"`},
	} {
		set, err := manifest.Read(strings.Fields(c.paths), strings.NewReader(object("in")),
			manifest.Options{Recursive: c.recursive})
		got := fmt.Sprint(err)
		if err == nil {
			got = strings.ReplaceAll(names(set), "default/", "")
		}
		if got != c.want {
			t.Errorf("%q: got %q, want %q", c.paths, got, c.want)
		}
	}
}

func TestBadDefaultNamespace(t *testing.T) {
	_, err := manifest.Read([]string{"-"}, strings.NewReader(siteYAML), manifest.Options{Namespace: "My Apps"})
	if err == nil || !strings.Contains(err.Error(), `"My Apps" is not a namespace's name`) {
		t.Errorf("got %v", err)
	}
}
