package plan

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
)

// expand fills in a template.
func expand(template, namespace, name string) string {
	return strings.ReplaceAll(strings.ReplaceAll(template, "{namespace}", namespace), "{name}", name)
}

// Zone returns the labels of a name template after its last placeholder.
func Zone(template string) string {
	_, zone, _ := strings.Cut(template[strings.LastIndex(template, "}")+1:], ".")
	return zone
}

// matchGlob reports whether text fits a pattern in which * stands for any run
// of characters, ? for one, and nothing else is special.
func matchGlob(pattern, text string) bool {
	// To path.Match a slash ends a run, but in a source it is a character like any other.
	matched, err := path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(text, "/", "\x00"))
	return matched && err == nil
}

func matchAny(patterns []string, text string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return matchGlob(pattern, text) })
}

// ingressTagGlobs returns the tags that a namespace's ingresses may have.
func (p *planner) ingressTagGlobs(namespace string) []string {
	globs := slices.Clone(p.tailnet.Spec.IngressTagAllowlist)
	if len(globs) == 0 {
		globs = []string{p.tailnet.Spec.IngressTagTemplate}
	}
	for i, glob := range globs {
		globs[i] = expand(glob, namespace, "*")
	}
	return globs
}

// identify gives an agent its tag and hostname, or withdraws it.
func (a *Agent) identify(tag, tagTemplate, hostname, hostnameTemplate string) {
	a.Tag = cmp.Or(tag, expand(tagTemplate, a.Ref.Namespace, a.Ref.Name))
	a.setHostname(cmp.Or(hostname, expand(hostnameTemplate, a.Ref.Namespace, a.Ref.Name)))
	if name := strings.TrimPrefix(a.Tag, "tag:"); name == a.Tag || name == "" || name[0] < 'a' || name[0] > 'z' {
		a.withdraw(problemf(v1alpha1.ReasonTagDenied,
			"Headscale takes only tags that start with a letter, and %q does not; set spec.tag", a.Tag))
	}
}

// checkHostname falls back to the hostname that the agent holds if its new one is bad.
func (a *Agent) checkHostname(held []string) Problem {
	for _, hostname := range a.hostnames() {
		if len(validation.IsDNS1123Label(hostname)) > 0 {
			a.setHostname(cmp.Or(cmp.Or(held...), a.Hostname))
			return problemf(v1alpha1.ReasonInvalidDNSName,
				"the hostname %q is not a DNS label of at most 63 characters; set spec.hostname", hostname)
		}
	}
	return Problem{}
}

// keepOutNewcomer withdraws an agent that has a mistake, unless it holds its
// tag already: a mistake does not cost an established agent its node.
func (a *Agent) keepOutNewcomer(heldTags []string) {
	if problem := cmp.Or(a.Problem, a.PolicyProblem); problem.Exists() && !slices.Contains(heldTags, a.Tag) {
		a.withdraw(problem)
	}
}

func isDNSName(name string) bool {
	tooLong := func(label string) bool { return len(label) > validation.DNS1123LabelMaxLength }
	return len(validation.IsDNS1123Subdomain(name)) == 0 && !slices.ContainsFunc(strings.Split(name, "."), tooLong)
}

// Fit makes a name a DNS label of limited length, and keeps different names apart. Its results name
// nodes and tags, so they never change.
func Fit(name string, limit int) string {
	if len(name) <= limit && !strings.Contains(name, ".") {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	suffix := fmt.Sprintf("-%x", sum[:4])
	label := strings.ReplaceAll(name, ".", "-")
	return strings.TrimRight(label[:min(len(label), limit-len(suffix))], "-") + suffix
}
