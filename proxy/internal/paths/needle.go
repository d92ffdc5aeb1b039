package paths

import (
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"
)

// needle is a text that every match of a regex contains. Looking for it rules most routes out far
// sooner than their regexes do. The zero value rules nothing out.
type needle struct {
	// text is ASCII, and in lower case if anyCase is set.
	text    string
	anyCase bool
}

func needleOf(re *regexp.Regexp) needle {
	tree, err := syntax.Parse(re.String(), syntax.Perl)
	if err != nil {
		return needle{}
	}
	return longestLiteral(tree)
}

// longestLiteral looks only at the parts that cannot be left out.
func longestLiteral(tree *syntax.Regexp) (longest needle) {
	if text := string(tree.Rune); tree.Op == syntax.OpLiteral && isASCII(text) {
		if tree.Flags&syntax.FoldCase != 0 {
			return needle{text: strings.ToLower(text), anyCase: true}
		}
		return needle{text: text}
	}
	if tree.Op != syntax.OpConcat && tree.Op != syntax.OpCapture {
		return needle{}
	}
	for _, part := range tree.Sub {
		if found := longestLiteral(part); len(found.text) >= len(longest.text) {
			longest = found
		}
	}
	return longest
}

func (n needle) mayBeIn(path string) bool {
	if !n.anyCase {
		return strings.Contains(path, n.text)
	}
	// Some other letters fold to k and s.
	return !isASCII(path) || strings.Contains(strings.ToLower(path), n.text)
}

func isASCII(text string) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}
