package standard

import (
	"crypto/sha256"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/manifest"
	"github.com/tailmoor/tailmoor/controller/plan"
)

// The annotations of a twin.
const (
	// annotationSource is Kind/name. Unlike an owner reference it survives a restore from backup.
	annotationSource       = prefix + "translated-from"
	annotationSourceDigest = prefix + "source-digest"
	// markIncomplete follows the digest if a backend's Service was missing.
	markIncomplete = " incomplete"
)

const (
	maxName = 40
	// maxHostname leaves room for the number of a replica.
	maxHostname = validation.DNS1123LabelMaxLength - 3
)

// SourceOf returns what a twin was made for, and false for any other object.
func SourceOf(object manifest.Object) (plan.Ref, bool) {
	_, isIngress := object.(*v1alpha1.TailnetIngress)
	kind, name, _ := strings.Cut(object.GetAnnotations()[annotationSource], "/")
	return plan.Ref{Kind: kind, Namespace: object.GetNamespace(), Name: name}, isIngress && name != "" && (kind == KindIngress || kind == KindService)
}

// TwinName returns the name that the twin of an Ingress or a Service has, if it gets one.
func TwinName(source manifest.Object) string {
	if name := strings.TrimSpace(source.GetAnnotations()[annotationName]); name != "" {
		return name
	}
	return fit(source.GetName(), maxName)
}

// fit makes a name a DNS label of limited length, and keeps different names apart. Its results name
// nodes and tags, so they never change.
func fit(name string, limit int) string {
	if len(name) <= limit && !strings.Contains(name, ".") {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	suffix, label := fmt.Sprintf("-%x", sum[:4]), strings.ReplaceAll(name, ".", "-")
	return strings.TrimRight(label[:min(len(label), limit-len(suffix))], "-") + suffix
}

// expand fills in one of the Tailnet's templates.
func (d *draft) expand(template, name string) string {
	return strings.NewReplacer("{namespace}", d.Source.Namespace, "{name}", name).Replace(template)
}

// kept returns the twin that exists, if it is to stay as it is because something is missing. That may
// be back in a moment, and a node is worth keeping. But only a twin of this very spec is known to be
// no wider than its source.
func (d *draft) kept() *v1alpha1.TailnetIngress {
	live := d.cluster.twins[d.Source]
	if !d.incomplete || live == nil {
		return nil
	}
	// One that lacked a Service too is made again, since that may be another one.
	digest, lacked := strings.CutSuffix(live.Annotations[annotationSourceDigest], markIncomplete)
	if digest != d.digest || live.Name != d.name || lacked && d.tailnet != nil {
		return nil
	}
	return live
}

// twin returns nil if the spec would be refused, or the name is someone else's.
func (d *draft) twin(spec v1alpha1.TailnetIngressSpec) *v1alpha1.TailnetIngress {
	twin, violations := d.admit(spec)
	if len(violations) > 0 {
		v := violations[0]
		if key := d.options.blame(v.Field); key != "" {
			d.problem(v1alpha1.ReasonInvalidAnnotation, "nothing is published, because of the annotation %s: %s", key, v.Rule)
		} else {
			d.problem(v1alpha1.ReasonNotExpressible, "nothing is published, because a TailnetIngress can't have this %s: %s", v.Field, v.Rule)
		}
		return nil
	}
	if live := d.cluster.ingresses[keyOf(twin)]; live != nil {
		if source, isTwin := SourceOf(live); !isTwin || source != d.Source {
			d.problem(v1alpha1.ReasonNameTaken, "nothing is published: the TailnetIngress %s was not made for this %s, and is left alone; "+
				"remove it, or choose another name with the annotation %s", d.name, d.Source.Kind, annotationName)
			return nil
		}
		twin.CreationTimestamp, twin.Status = live.CreationTimestamp, live.Status
	}
	return twin
}

// admit completes a twin, with the CRD's defaults.
func (d *draft) admit(spec v1alpha1.TailnetIngressSpec) (*v1alpha1.TailnetIngress, []manifest.Violation) {
	spec.TailnetRef.Name = d.tailnet.Name
	if hostname := d.expand(d.tailnet.Spec.IngressHostnameTemplate, d.name); spec.Hostname == "" && len(hostname) > maxHostname {
		spec.Hostname = fit(hostname, maxHostname)
	}
	meta := metav1.ObjectMeta{
		Namespace: d.Source.Namespace, Name: d.name, CreationTimestamp: d.source.GetCreationTimestamp(),
		Labels:      map[string]string{plan.LabelManagedBy: plan.ManagedBy},
		Annotations: map[string]string{annotationSource: d.Source.Kind + "/" + d.Source.Name, annotationSourceDigest: d.digest},
	}
	if d.incomplete {
		meta.Annotations[annotationSourceDigest] += markIncomplete
	}
	if uid := d.source.GetUID(); uid != "" {
		version := corev1.SchemeGroupVersion
		if d.Source.Kind == KindIngress {
			version = networkingv1.SchemeGroupVersion
		}
		meta.OwnerReferences = []metav1.OwnerReference{{APIVersion: version.String(), Kind: d.Source.Kind, Name: d.Source.Name, UID: uid, Controller: new(true)}}
	}
	return manifest.AdmitIngress(&v1alpha1.TailnetIngress{ObjectMeta: meta, Spec: spec})
}
