package monitoring

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tailmoor/tailmoor/test/checkout"
)

// The checkout's files that are held to the metrics.
const (
	referenceFile = "docs/reference/metrics.md"
	alertsFile    = "deploy/chart/monitoring/alerts.yaml"
	dashboardFile = "deploy/chart/monitoring/dashboard.json"
)

// metrics has, by name, each one's type and sorted labels, such as "counter code target".
type metrics map[string]string

var (
	referenceRow = regexp.MustCompile("(?m)^\\| `(tailmoor_\\w+)` \\| (\\w+) \\|([^|]*)\\|")
	typeLine     = regexp.MustCompile(`(?m)^# TYPE (tailmoor_\w+) (\w+)$`)
	// selector also matches a sample's series.
	selector   = regexp.MustCompile(`\b(tailmoor_\w+)(\{[^}]*\})?`)
	labelName  = regexp.MustCompile(`(\w+)(?:=~?|![=~])"(?:[^"\\]|\\.)*"`)
	quotedWord = regexp.MustCompile("`(\\w+)`")
)

// read returns a file of the checkout.
func read(t testing.TB, name string) string {
	t.Helper()
	path, err := checkout.Path(name)
	if err != nil {
		t.Fatal(err)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func captures(pattern *regexp.Regexp, text string) (all []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		all = append(all, match[1])
	}
	return all
}

func shape(kind string, labels []string) string {
	slices.Sort(labels)
	return strings.Join(append([]string{kind}, slices.Compact(labels)...), " ")
}

// documented returns the metrics of a job, as the reference has them.
func documented(t testing.TB, job Job) metrics {
	t.Helper()
	all := metrics{}
	for _, row := range referenceRow.FindAllStringSubmatch(read(t, referenceFile), -1) {
		if jobOf(row[1]) == job {
			all[row[1]] = shape(row[2], captures(quotedWord, row[3]))
		}
	}
	return all
}

// served returns our metrics in scrapes.
func served(scrapes string) metrics {
	labels := map[string][]string{}
	for _, series := range samples(scrapes) {
		if match := selector.FindStringSubmatch(series); match != nil {
			labels[match[1]] = append(labels[match[1]], captures(labelName, match[2])...)
		}
	}
	all := metrics{}
	for _, family := range typeLine.FindAllStringSubmatch(scrapes, -1) {
		name := family[1]
		all[name] = shape(family[2], slices.Concat(labels[name], labels[name+"_count"]))
	}
	return all
}

// samples returns the series in a scrape, without their values.
func samples(scrape string) (series []string) {
	for line := range strings.Lines(scrape) {
		if end := strings.LastIndexByte(line, ' '); end > 0 && line[0] != '#' {
			series = append(series, line[:end])
		}
	}
	return series
}
