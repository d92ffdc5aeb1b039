package plan

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

// What the policy and other objects say about a tag was meant for the namespace that had it. So a
// ConfigMap remembers that namespace, for as long as the tag is held or mentioned.

// RoleTags is the LabelRole of that ConfigMap.
const RoleTags = "tag-namespaces"

// keyTags is its one entry: a JSON object that maps tags to namespaces.
const keyTags = "tags.json"

// storedTags returns the name of the Tailnet's own ConfigMap, and what all of its kind remember.
// The name has the Tailnet's UID, so that it is never in the way of one from a backup.
func (p *planner) storedTags() (own string, reserved map[string]string) {
	prefix := "tailnet-" + p.tailnet.Name + "-tags."
	own = fmt.Sprintf("%s%.4x", prefix, sha256.Sum256([]byte(p.tailnet.UID)))
	reserved = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(p.objects.ConfigMaps)) {
		if strings.HasPrefix(name, prefix) {
			maps.Copy(reserved, fromJSON[map[string]string](p.objects.ConfigMaps[name][keyTags]))
		}
	}
	maps.Copy(reserved, fromJSON[map[string]string](p.objects.ConfigMaps[own][keyTags]))
	return own, reserved
}

// reserveTags works out which namespace each tag is kept for.
func (p *planner) reserveTags() {
	name, reserved := p.storedTags()
	if released := p.releasedOf(reserved); len(released) > 0 {
		mentioned, known := p.mentionedTags()
		for _, tag := range released {
			if known && !mentioned[tag] {
				delete(reserved, tag)
			}
		}
	}
	for tag, holders := range p.tagHolders {
		if holder := slices.MinFunc(holders, compareRefs); holder.Kind == v1alpha1.KindTailnetIngress {
			reserved[tag] = holder.Namespace
		}
	}
	p.tagNamespaces = reserved
	if len(reserved) > 0 {
		p.result.TagsConfigMap = p.tailnetConfigMap(name, RoleTags, keyTags, jsonText(reserved))
	}
}

func (p *planner) releasedOf(reserved map[string]string) []string {
	return slices.DeleteFunc(slices.Collect(maps.Keys(reserved)), func(tag string) bool {
		return len(p.tagHolders[tag]) > 0
	})
}

// mentionedTags returns the tags that a policy or an object gives a meaning to. It reports false
// if a policy that counts can't be read.
func (p *planner) mentionedTags() (mentioned map[string]bool, known bool) {
	var documents []*policy.Document
	if rendered := p.result.Policy; rendered != nil {
		if rendered.BaseProblem.Exists() {
			return nil, false
		}
		documents = append(documents, rendered.Base)
	}
	// In Apply the live policy has nothing that lasts but the base and what the objects say.
	if !p.enforced {
		documents = append(documents, p.live)
	}
	var sources []string
	for _, document := range documents {
		if document == nil {
			return nil, false
		}
		sources = append(sources, document.MentionedTags()...)
	}
	for _, g := range p.grants {
		sources = append(sources, g.object.Spec.Target.Tag)
	}
	for _, in := range p.ingresses {
		sources = append(sources, in.object.Spec.AllowFrom...)
		for _, expose := range in.object.Spec.Exposes {
			sources = append(sources, expose.AllowFrom...)
		}
		for _, route := range cmp.Or(p.objects.Routings[in.Ref], &Routing{}).Routes {
			sources = append(append(sources, route.AllowFrom...), route.HostAllowFrom...)
		}
	}
	for _, rt := range p.routers {
		sources = append(sources, rt.object.Spec.DNS.AllowFrom...)
	}
	mentioned = map[string]bool{}
	for _, source := range sources {
		mentioned[source] = true
	}
	return mentioned, true
}
