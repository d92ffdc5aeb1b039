package translator

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// The annotations of a generated ingress.
const (
	// annotationSource is Kind/name. Unlike an owner reference it survives a restore from backup.
	annotationSource       = prefix + "translated-from"
	annotationSourceDigest = prefix + "source-digest"
	// annotationOutside lists the hosts outside the templates that took no other host's place.
	annotationOutside = prefix + "hosts-outside-templates"
)

const maxName = 40

// SourceOf returns what a generated ingress was made for, and false for any other object.
func SourceOf(object manifest.Object) (plan.Ref, bool) {
	_, isIngress := object.(*v1alpha1.TailnetIngress)
	kind, name, _ := strings.Cut(object.GetAnnotations()[annotationSource], "/")
	source := plan.Ref{Kind: kind, Namespace: object.GetNamespace(), Name: name}
	return source, isIngress && name != "" && (kind == KindIngress || kind == KindService)
}

// GeneratedName returns the name that a new generated ingress of an Ingress or a Service gets.
func GeneratedName(source manifest.Object) string {
	if name := strings.TrimSpace(source.GetAnnotations()[annotationName]); name != "" {
		return name
	}
	return plan.Fit(source.GetName(), maxName)
}

// expand fills in one of the Tailnet's templates.
func (d *draft) expand(template, name string) string {
	return strings.NewReplacer("{namespace}", d.Source.Namespace, "{name}", name).Replace(template)
}

// findLive looks for the generated ingress that exists. It keeps its name, since another name would be another node.
func (d *draft) findLive() {
	candidates := d.cluster.generated[d.Source]
	if len(candidates) == 0 {
		return
	}
	// There are several only if a restore brought one back after its source had got another.
	d.live = slices.MinFunc(candidates, func(a, b *v1alpha1.TailnetIngress) int { return cmp.Compare(a.Name, b.Name) })
	if i := slices.IndexFunc(candidates, func(c *v1alpha1.TailnetIngress) bool { return c.Name == d.name }); i >= 0 {
		d.live = candidates[i]
	}
	d.name = d.live.Name
}

// unchanged reports whether the generated ingress was made of what the source says now.
func (d *draft) unchanged() bool {
	return d.live != nil && d.digest != "" && d.live.Annotations[annotationSourceDigest] == d.digest
}

// keepLive sees to it that no mistake costs the generated ingress that exists, and with it the node.
func (d *draft) keepLive() {
	switch {
	case d.Generated != nil && d.name != GeneratedName(d.source):
		d.problem(v1alpha1.ReasonInvalidAnnotation, "the TailnetIngress %s keeps its name, and with it its node; "+
			"set the annotation %s: %s, or delete the TailnetIngress to get a new node named %.80q",
			d.name, annotationName, d.name, GeneratedName(d.source))
	case d.Generated != nil:
	case d.tailnet == nil && d.unchanged():
		// Only the Tailnet is missing, and a generated ingress of this very spec is no wider than its source.
		d.Generated = d.live.DeepCopy()
	default:
		d.Generated = Suspended(d.live)
		const kept = "; meanwhile the TailnetIngress %s refuses everyone, and keeps its node"
		d.Problems[len(d.Problems)-1].Message += fmt.Sprintf(kept, d.name)
	}
	// A restored generated ingress has no owner.
	if owners := d.owners(); owners != nil {
		d.Generated.OwnerReferences = owners
	}
}

// Suspended returns a copy of a generated ingress that refuses everyone.
func Suspended(generated *v1alpha1.TailnetIngress) *v1alpha1.TailnetIngress {
	generated = generated.DeepCopy()
	generated.Spec.Suspend = true
	return generated
}

// generate returns nil if the spec would be refused, or the name is someone else's.
func (d *draft) generate(spec v1alpha1.TailnetIngressSpec) *v1alpha1.TailnetIngress {
	generated, violations := d.admit(spec)
	if len(violations) > 0 {
		v := violations[0]
		if key := d.options.blame(v.Field); key != "" {
			d.problem(v1alpha1.ReasonInvalidAnnotation,
				"nothing is published, because of the annotation %s: %s", key, v.Rule)
		} else {
			d.problem(v1alpha1.ReasonNotExpressible,
				"nothing is published, because a TailnetIngress can't have this %s: %s", v.Field, v.Rule)
		}
		return nil
	}
	if live := d.cluster.ingresses[keyOf(generated)]; live != nil {
		if source, isGenerated := SourceOf(live); !isGenerated || source != d.Source {
			d.problem(v1alpha1.ReasonNameTaken,
				"nothing is published: the TailnetIngress %s was not made for this %s, and is left alone; "+
					"remove it, or choose another name with the annotation %s", d.name, d.Source.Kind, annotationName)
			return nil
		}
		generated.CreationTimestamp = live.CreationTimestamp
		generated.Status = live.Status
	}
	return generated
}

// admit completes a generated ingress, with the CRD's defaults.
func (d *draft) admit(spec v1alpha1.TailnetIngressSpec) (*v1alpha1.TailnetIngress, []manifest.Violation) {
	spec.TailnetRef.Name = d.tailnet.Name
	meta := metav1.ObjectMeta{
		Namespace: d.Source.Namespace, Name: d.name, CreationTimestamp: d.source.GetCreationTimestamp(),
		Labels: map[string]string{plan.LabelManagedBy: plan.ManagedBy},
		Annotations: map[string]string{
			annotationSource:       d.Source.Kind + "/" + d.Source.Name,
			annotationSourceDigest: d.digest,
		},
	}
	if len(d.outside) > 0 {
		meta.Annotations[annotationOutside] = strings.Join(d.outside, " ")
	} else if d.live != nil && d.live.Annotations[annotationOutside] != "" {
		meta.Annotations[annotationOutside] = ""
	}
	meta.OwnerReferences = d.owners()
	return manifest.AdmitIngress(&v1alpha1.TailnetIngress{ObjectMeta: meta, Spec: spec})
}

// owners is nil for a source from a file.
func (d *draft) owners() []metav1.OwnerReference {
	if d.source.GetUID() == "" {
		return nil
	}
	version := corev1.SchemeGroupVersion
	if d.Source.Kind == KindIngress {
		version = networkingv1.SchemeGroupVersion
	}
	return []metav1.OwnerReference{{
		APIVersion: version.String(), Kind: d.Source.Kind, Name: d.Source.Name, UID: d.source.GetUID(),
		Controller: new(true),
	}}
}

// violationsOf asks the CRD about a part of a generated ingress.
func violationsOf(spec v1alpha1.TailnetIngressSpec, expose v1alpha1.Expose) []manifest.Violation {
	spec.TailnetRef.Name = "any"
	spec.AllowFrom = []string{"*"}
	spec.Exposes = []v1alpha1.Expose{expose}
	meta := metav1.ObjectMeta{Namespace: "any", Name: "any"}
	_, violations := manifest.AdmitIngress(&v1alpha1.TailnetIngress{ObjectMeta: meta, Spec: spec})
	return violations
}
