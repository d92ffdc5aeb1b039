package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/controller/internal/manifest"
)

func TestRejectionsNameThePlaceAndSpareTheRest(t *testing.T) {
	edit := func(old, with string) string { return strings.Replace(ingressYAML, old, with, 1) }
	const shop = "TailnetIngress apps/shop: <stdin>:"
	const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: key}\n"
	for _, c := range []struct{ text, want string }{
		{edit("port: 5432", "port: 0"), shop + "10: spec.exposes[0].port: should be greater than or equal to 1"},
		{edit("      port: 5432\n", ""), shop + "9: spec.exposes[0].port: Required value"},
		{
			edit("name: db", "name: DB"),
			shop + `9: spec.exposes[0].name: must be a DNS label: lower-case letters, digits and '-', ` +
				`with no '-' at either end (got "DB")`,
		},
		{
			edit("name: db", "name: no"),
			shop + `9: spec.exposes[0].name: must be of type string: "boolean" was given, so quote it`,
		},
		{
			edit("allowFrom", "allowfrom"),
			shop + "5: spec.allowFrom: Required value; <stdin>:7: spec.allowfrom: unknown field",
		},
		{ingressYAML + "  tls: {secretName: a}\n", shop + "12: spec.tls: needs an expose with mode http"},
		{ingressYAML + "      port: 1\n", shop + "12: spec.exposes[0].port: duplicate field: it is also on line 10"},
		{ingressYAML + "  \"a.b\\n\": 1\n", shop + `12: "spec.a.b\n": unknown field`},
		{
			ingressYAML + "status: {hosts: a}\n",
			shop + "12: status.hosts: has a value of type string where one of type array belongs",
		},
		{
			edit("name: shop", "name: shop\n  labels: {version: 1}"),
			shop + "5: metadata.labels: has a number where a string belongs: quote it",
		},
		{
			edit("name: shop", "name: shop\n  creationTimestamp: today"),
			shop + `1: a time must look like 2024-05-31T12:00:00Z (got "today")`,
		},
		{
			edit("name: shop", "name: shop\n  namespace: 7"),
			"TailnetIngress shop: <stdin>:5: metadata.namespace: has a number where a string belongs: quote it",
		},
		{
			edit("name: shop", "generateName: shop-"),
			"TailnetIngress apps/(no name): <stdin>:3: metadata.name: Required value: " +
				"a manifest cannot be applied without a name",
		},
		{
			edit("\n  name: shop", " shop"),
			"TailnetIngress (no name): <stdin>:3: metadata: has a value of type string where one of type " +
				"object belongs",
		},

		{
			edit("v1alpha1", "v1"),
			`TailnetIngress shop: <stdin>:1: apiVersion: must be tsunaro.io/v1alpha1 for a TailnetIngress (got ` +
				`"tsunaro.io/v1")`,
		},
		{
			edit("tsunaro", "tsunami"),
			`TailnetIngress shop: <stdin>:1: apiVersion: must be tsunaro.io/v1alpha1 for a TailnetIngress (got ` +
				`"tsunami.io/v1alpha1")`,
		},
		{
			edit("tsunaro.io", "tailnet.this-is-fine.io"),
			"TailnetIngress shop: <stdin>:1: apiVersion: tailnet.this-is-fine.io is the legacy group, " +
				"which is not read: move the object to tsunaro.io/v1alpha1",
		},
		{
			edit("Ingress", "Ingres"),
			`TailnetIngres shop: <stdin>:2: kind: tsunaro.io has no kind "TailnetIngres": its kinds are Tailnet, ` +
				`TailnetIngress, TailnetEgress, TailnetSite, TailnetGateway, TailnetGrant`,
		},
		{
			strings.Replace(configYAML, "ConfigMap", "Configmap", 1),
			`Configmap base: <stdin>:2: kind: must be spelt ConfigMap (got "Configmap")`,
		},

		{configYAML + "Data: {}\n", "ConfigMap apps/base: <stdin>:10: Data: unknown field"},
		{
			configYAML + "binaryData:\n  policy: YQ==\n",
			`ConfigMap apps/base: <stdin>:11: binaryData[policy]: is also a key of data (got "policy")`,
		},
		{configYAML + "  ..a: b\n", `ConfigMap apps/base: <stdin>:10: data[..a]: must not start with '..' (got "..a")`},
		{
			configYAML + "  big: " + strings.Repeat("a", 1<<20) + "\n",
			"ConfigMap apps/base: <stdin>:4: data: Too long: may not be more than 1048576 bytes",
		},
		{secret + "data: {key: hskey-secret}\n", "Secret apps/key: <stdin>:4: data[key]: must be base64"},
		{
			secret + "stringData: {pin: 123456}\n",
			"Secret apps/key: <stdin>:4: stringData: has a number where a string belongs: quote it",
		},
		{
			secret + "type: kubernetes.io/tls\nstringData: {tls.crt: a}\n",
			"Secret apps/key: <stdin>:1: data[tls.key]: Required value: a TLS Secret needs it",
		},
		{
			"apiVersion: v1\nkind: Service\nmetadata: {name: a}\nspec: {ports: [{port: 0}]}\n",
			"Service apps/a: <stdin>:4: spec.ports[0].port: must be between 1 and 65535, inclusive",
		},
		{
			"apiVersion: tsunaro.io/v1alpha1\nkind: Tailnet\nmetadata: {name: a}\nspec: {server: " +
				"'https://me:secret@a', apiSecretRef: {name: a}}\n",
			"Tailnet a: <stdin>:4: spec.server: must be an https:// or http:// URL with no credentials, " +
				"query or fragment",
		},
	} {
		set := read(t, c.text+"---\n"+siteYAML)
		if got := fmt.Sprint(set.Rejections); got != "["+c.want+"]" || names(set) != "depot" {
			t.Errorf("got  %s and the objects %q\nwant [%s] and depot", got, names(set), c.want)
		}
	}
}

func TestLinesCountFromTheTopOfTheFile(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{siteYAML + "---\n" + siteYAML, "<stdin>:14: metadata.name: this object is already defined at <stdin>:1"},
		{
			"apiVersion: v1\nkind: List\nitems:\n" + item(siteYAML) + item(ingressYAML+"  x: 1"),
			"<stdin>:24: spec.x: unknown field",
		},
		{
			configJSON + "\n" + strings.Replace(siteJSON, "10.20.0.0", "10.20.0.5", 1),
			`<stdin>:4: spec.prefixes[0]: must be masked: 10.0.0.0/24, not 10.0.0.5/24 (got "10.20.0.5/24")`,
		},
		{
			configJSON + "\n" + strings.Replace(siteJSON, `"owner"`, "\"owner\": \"a\",\n\"owner\"", 1),
			"<stdin>:5: spec.owner: duplicate field: it is also on line 4",
		},
	} {
		set := read(t, c.text)
		if len(set.Objects) != 1 || len(set.Rejections) != 1 || set.Rejections[0].Message() != c.want {
			t.Errorf("got %q and %v\nwant one object and %s", names(set), set.Rejections, c.want)
		}
	}
}

var unreadable = []struct{ text, want string }{
	{siteYAML + "---\na: [\n", "not valid YAML: line 11"},
	{siteYAML + "\towner: a\n", "line 10"},
	{"a:\n\tb: c\n", "indent with spaces"},
	{"allowFrom: [*]\n", "quote a value that starts with *"},
	{"a: {{ .Values.hskey }}\n", "render templates first"},
	{"a: &a [*a]\n", "contains itself"},
	{"a: .inf\n", "cannot store"},
	{"{\"a\": 1,\n\"b\" 2}", "not valid JSON: line 2"},
	{"{\"a\": [1,\n", "not valid JSON"},
	{"{\"a\":" + strings.Repeat("[", 20000), "not valid JSON"},
	{"a: b\nc: K\xf6ln\n", "line 2: is not UTF-8"},
	{"\uFEFFa: K\xf6ln\n", "line 1: is not UTF-8"},
	{asUTF16("a: b", false)[2:], "line 1: is not UTF-8"},
	{"", "the input is empty"},
	{"---\n# nothing\n---\n", "the input is empty"},
	{"```yaml\n" + siteYAML + "```\n", "Markdown fence"},
	{"// a site\n" + siteJSON, "JSON has no comments"},
	{strings.Replace(siteYAML, ": ", ":\u00a0", 1), "no-break spaces"},
	{"some prose\n", "line 1: not a Kubernetes object"},
	{"[" + configJSON + "]", "use --- or a List"},
	{siteYAML + "---\nreplicas: 3\n", "line 11: not a Kubernetes object: it has no kind"},
	{"kind: TailnetSite\n", "this TailnetSite has no apiVersion"},
	{siteYAML + "apiVersion: v1\nkind: Namespace\n", "line 11: kind is given twice: is a --- missing"},
	{"apiVersion: v1\nkind: List\nitem: []\n", "needs a list of objects under items"},
	{"apiVersion: v1\nkind: List\nitems:\n" + item(siteYAML) + "items: []\n", "line 13: items is given twice"},
	{"apiVersion: v1\nkind: List\nitems:\n- 7\n", "line 4: not a Kubernetes object"},
}

func TestUnreadableInputIsAnError(t *testing.T) {
	for _, c := range unreadable {
		_, err := manifest.Read([]string{"-"}, strings.NewReader(c.text), manifest.Options{})
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "<stdin>: ") || !strings.Contains(got, c.want) ||
			strings.Contains(got, "hskey") {
			t.Errorf("%.60q: got %v, want the file and %q", c.text, err, c.want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, text := range []string{siteYAML, configYAML, ingressYAML, siteJSON, configJSON} {
		f.Add(text)
	}
	for _, c := range unreadable {
		f.Add(c.text[:min(len(c.text), 500)])
	}
	f.Fuzz(func(t *testing.T, text string) {
		set, err := manifest.Read([]string{"-"}, strings.NewReader(text), manifest.Options{})
		if err != nil {
			return
		}
		for _, o := range set.Objects {
			if o.GetName() == "" || o.GetCreationTimestamp().Time.IsZero() {
				t.Errorf("accepted %+v", o)
			}
		}
		for _, r := range set.Rejections {
			if len(r.Violations) == 0 || strings.ContainsAny(r.String(), "\r\n") {
				t.Errorf("rejected with %q", r)
			}
		}
	})
}
