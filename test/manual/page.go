package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"
)

// Page is a Markdown file.
type Page struct {
	// Prose is all that is outside its Blocks.
	Prose  string
	Blocks []Block
}

// Block is fenced code, without the indentation of its fence.
type Block struct {
	Language, Text string
	// Section is the anchor of the heading above it.
	Section string
}

var heading = regexp.MustCompile(`(?m)^#+ (.*)$`)

// ReadAll returns the whole manual of the checkout at root, by path.
func ReadAll(root string) (map[string]Page, error) {
	paths, err := filepath.Glob(root + "/docs/*/*.md")
	if err != nil {
		return nil, err
	}
	all := map[string]Page{}
	for _, path := range append(paths, root+"/docs/README.md", root+"/README.md", root+"/CHANGELOG.md") {
		all[path], err = Read(path)
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// Read splits a file into prose and code.
func Read(path string) (Page, error) {
	text, err := os.ReadFile(path)
	var page Page
	var open *Block
	var section, indent string
	for line := range strings.Lines(string(text)) {
		before, language, _ := strings.Cut(line, "```")
		switch fence := before != line && strings.TrimSpace(before) == ""; {
		case fence && open == nil:
			open = &Block{Language: strings.TrimSpace(language), Section: section}
			indent = before
		case fence:
			page.Blocks = append(page.Blocks, *open)
			open = nil
		case open != nil:
			open.Text += strings.TrimPrefix(line, indent)
		default:
			page.Prose += line
			if title := heading.FindStringSubmatch(line); title != nil {
				section = anchor(title[1])
			}
		}
	}
	return page, err
}

// Anchors returns those that GitHub gives the headings.
func (p Page) Anchors() []string {
	var anchors []string
	for _, title := range heading.FindAllStringSubmatch(p.Prose, -1) {
		anchors = append(anchors, anchor(title[1]))
	}
	return anchors
}

func anchor(title string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == ' ':
			return '-'
		case r == '-' || r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r):
			return unicode.ToLower(r)
		}
		return -1
	}, title)
}
