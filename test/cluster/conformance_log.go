//go:build e2e

package cluster

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

const (
	// setupLog has the lines that belong to none of upstream's tests.
	setupLog = "Setup"

	// These bound what is printed. The files have everything.
	failuresShown = 10
	linesShown    = 14
	lineWidth     = 240
)

// framing matches the lines by which `-test.v=test2json` says whose output follows. Its groups are the
// verb, upstream's test, any subtest, and the time taken.
var framing = regexp.MustCompile(
	`^\x16(?:===|---) (RUN|CONT|NAME|PAUSE|PASS|FAIL|SKIP):? +(?:TestSuite(?:/([^/ ]+)(/\S+)?)?)?(.*)`)

// A suiteLog splits the suite's output into a file for each test.
type suiteLog struct {
	options ConformanceOptions
	files   map[string]*os.File
	// results has the names of the tests under PASS, FAIL and SKIP.
	results map[string][]string
}

func newSuiteLog(options ConformanceOptions) *suiteLog {
	options.Progress = cmp.Or(options.Progress, io.Discard)
	return &suiteLog{options: options, files: map[string]*os.File{}, results: map[string][]string{}}
}

func (l *suiteLog) read(printed io.Reader) (err error) {
	defer func() {
		for _, file := range l.files {
			err = errors.Join(err, file.Close())
		}
	}()
	lines := bufio.NewScanner(printed)
	lines.Buffer(nil, 16<<20)
	test := setupLog
	for lines.Scan() {
		line := lines.Text()
		if match := framing.FindStringSubmatch(line); match != nil {
			verb := match[1]
			test = cmp.Or(match[2], setupLog)
			if verb == "NAME" {
				continue
			}
			if test != setupLog && match[3] == "" && match[4] != "" {
				l.record(verb, test, match[4])
			}
		}
		if err := l.write(test, strings.TrimPrefix(line, "\x16")); err != nil {
			return err
		}
	}
	return lines.Err()
}

func (l *suiteLog) record(result, test, took string) {
	l.results[result] = append(l.results[result], test)
	if !l.options.Verbose && result != "SKIP" {
		fmt.Fprintf(l.options.Progress, "%s %s%s\n", result, test, took)
	}
}

func (l *suiteLog) path(test string) string { return filepath.Join(l.options.Folder, test+".log") }

func (l *suiteLog) write(test, line string) (err error) {
	if l.options.Verbose {
		fmt.Fprintln(l.options.Progress, line)
	}
	if l.files[test] == nil {
		l.files[test], err = os.Create(l.path(test))
		if err != nil {
			return err
		}
	}
	_, err = fmt.Fprintln(l.files[test], line)
	return err
}

func (l *suiteLog) totals() string {
	return fmt.Sprintf("%d passed; failed: %v; skipped: %v", len(l.results["PASS"]), l.results["FAIL"],
		l.results["SKIP"])
}

// failures returns the end of each failed test's log, or of the set-up's if no test has failed.
func (l *suiteLog) failures() string {
	failed := l.results["FAIL"]
	if len(failed) == 0 {
		failed = []string{setupLog}
	}
	var text strings.Builder
	for _, test := range failed[:min(len(failed), failuresShown)] {
		fmt.Fprintf(&text, "\n%s.log ends:\n", test)
		logged, err := os.ReadFile(l.path(test))
		if err != nil {
			fmt.Fprintln(&text, err)
		}
		var lines []string
		for line := range strings.Lines(string(logged)) {
			if !strings.Contains(line, ": Deleting ") && !strings.HasPrefix(line, "--- PASS") {
				lines = append(lines, strings.TrimSpace(line))
			}
		}
		for _, line := range lines[max(0, len(lines)-linesShown):] {
			fmt.Fprintf(&text, "  %.*s\n", lineWidth, line)
		}
	}
	return text.String()
}
