package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const marker = "<!-- `make generate` writes the rest of this page. -->\n"

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "docgen:", err)
		os.Exit(1)
	}
}

func run(folders []string) error {
	if len(folders) != 2 {
		return errors.New("usage: docgen CRDS DOCS")
	}
	reference, err := fields(folders[0])
	if err != nil {
		return err
	}
	return errors.Join(
		replaceGenerated(filepath.Join(folders[1], "api.md"), reference),
		replaceGenerated(filepath.Join(folders[1], "conditions.md"), remedies()),
	)
}

// replaceGenerated replaces what follows the marker in a page.
func replaceGenerated(page, generated string) error {
	text, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	written, _, found := strings.Cut(string(text), marker)
	if !found {
		return fmt.Errorf("%s lacks the line %q", page, marker)
	}
	return os.WriteFile(page, []byte(written+marker+generated), 0o644)
}

// row is one line of a table.
func row(cells ...string) string {
	for i, cell := range cells {
		cells[i] = strings.ReplaceAll(strings.Join(strings.Fields(cell), " "), "|", `\|`)
	}
	return "| " + strings.Join(cells, " | ") + " |\n"
}

func header(titles ...string) string {
	return "\n" + row(titles...) + strings.Repeat("|---", len(titles)) + "|\n"
}

func code(text string) string { return "`" + text + "`" }
