package monitoring

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// A Job is a kind of program, as the chart's PodMonitors label it.
type Job string

// The jobs.
const (
	Agents     Job = "tailmoor-agent"
	Controller Job = "tailmoor-controller"
)

// jobOf tells whose metrics a query is about. None is about both.
func jobOf(query string) Job {
	if strings.Contains(query, "tailmoor_controller_") || strings.Contains(query, string(Controller)) {
		return Controller
	}
	return Agents
}

// targetLabels are those that Prometheus adds to the nth target of a job, under the chart's PodMonitors.
func (job Job) targetLabels(n int) string {
	labels := fmt.Sprintf(`job=%q,pod="pod-%d"`, job, n)
	if job == Agents {
		labels += `,namespace="shop",kind="TailnetIngress",name="shop"`
	}
	return labels
}

// Check fails unless the scrapes, together, have just the job's documented
// metrics, and give a result for each of the dashboard's queries of that job.
func Check(t testing.TB, job Job, scrapes ...string) {
	t.Helper()
	if diff := cmp.Diff(documented(t, job), served(strings.Join(scrapes, ""))); diff != "" {
		t.Errorf("each metric needs a row in docs/reference/metrics.md, "+
			"with its type and labels (-documented +served):\n%s", diff)
	}
	var inputs, tests []string
	for n, scrape := range scrapes {
		for _, series := range samples(scrape) {
			name, labels, _ := strings.Cut(strings.TrimSuffix(series, "}"), "{")
			inputs = append(inputs, fmt.Sprintf("{series: %q, values: 1+1x5}",
				name+"{"+job.targetLabels(n)+","+labels+"}"))
		}
	}
	for _, query := range dashboardQueries(t) {
		if jobOf(query) == job {
			tests = append(tests, fmt.Sprintf("{expr: %q, eval_time: 5m, exp_samples: [{labels: '{}', value: 1}]}",
				"group("+query+")"))
		}
	}
	if len(tests) == 0 {
		t.Fatalf("the dashboard has no query of %s", job)
	}
	file := filepath.Join(t.TempDir(), "dashboard.yaml")
	text := fmt.Sprintf("tests:\n- interval: 1m\n  input_series: [%s]\n  promql_expr_test: [%s]\n",
		strings.Join(inputs, ", "), strings.Join(tests, ", "))
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	promtool(t, "test", "rules", file)
}

var (
	legendLabel   = regexp.MustCompile(`\{\{(\w+)\}\}`)
	labelValues   = regexp.MustCompile(`^label_values\((.+), (\w+)\)$`)
	fillVariables = strings.NewReplacer("$namespace", ".*", "$name", ".*", "$__rate_interval", "5m")
)

// dashboardQueries returns each query, cut down to the results that have the labels which the dashboard shows.
func dashboardQueries(t testing.TB) (queries []string) {
	t.Helper()
	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
			Panels  []json.RawMessage
		}
	}
	if err := json.Unmarshal([]byte(read(t, dashboardFile)), &dashboard); err != nil {
		t.Fatal(err)
	}
	add := func(query string, labels ...string) {
		query = "(" + fillVariables.Replace(query) + ")"
		for _, label := range labels {
			query += " unless on (" + label + ") vector(1)"
		}
		queries = append(queries, query)
	}
	for _, variable := range dashboard.Templating.List {
		if match := labelValues.FindStringSubmatch(variable.Query); match != nil {
			add(match[1], match[2])
		} else if variable.Type == "query" {
			t.Fatalf("cannot check the variable %s", variable.Query)
		}
	}
	for _, panel := range dashboard.Panels {
		if len(panel.Panels) > 0 {
			t.Fatal("the panels of a collapsed row are not checked: save the dashboard with its rows open")
		}
		for _, target := range panel.Targets {
			add(target.Expr, captures(legendLabel, target.LegendFormat)...)
		}
	}
	return queries
}

// CheckAlerts runs the alerts' own tests. It also fails if an alert has no
// test or no row in the docs, or selects what the reference does not have.
func CheckAlerts(t testing.TB, testFile string) {
	t.Helper()
	text, err := os.ReadFile(testFile)
	if err != nil {
		t.Fatal(err)
	}
	rules := read(t, alertsFile)
	tests := string(text)
	docs := read(t, referenceFile)
	for _, alert := range captures(regexp.MustCompile(`- alert: (\w+)`), rules) {
		if !strings.Contains(tests, `alertname="`+alert+`"`) || !strings.Contains(docs, "| `"+alert+"` |") {
			t.Errorf("%s needs a test in which it fires, and a row in docs/reference/metrics.md", alert)
		}
	}
	reference := map[Job]metrics{Agents: documented(t, Agents), Controller: documented(t, Controller)}
	for _, match := range selector.FindAllStringSubmatch(rules+tests, -1) {
		job := jobOf(match[1])
		shape, exists := reference[job][match[1]]
		known := append(strings.Fields(shape), captures(labelName, job.targetLabels(0))...)
		isUnknown := func(label string) bool { return !slices.Contains(known, label) }
		if !exists || slices.ContainsFunc(captures(labelName, match[2]), isUnknown) {
			t.Errorf("the alerts or their tests have %s, and the reference has %q", match[0], shape)
		}
	}
	promtool(t, "test", "rules", testFile)
}

func promtool(t testing.TB, args ...string) {
	t.Helper()
	path, err := exec.LookPath("promtool")
	if err != nil {
		t.Fatal("promtool is not on the PATH: it comes with Prometheus, and make e2e unpacks it on Debian")
	}
	if said, err := exec.Command(path, args...).CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, said)
	}
}
