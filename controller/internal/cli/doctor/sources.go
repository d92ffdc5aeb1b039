package doctor

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/controller/internal/translator"
)

// translateSources does what the controller does with plain Ingresses and Services, which have no
// conditions to read. It does nothing if a kind is hidden, since all of that would seem to be missing.
func (s *snapshot) translateSources(ctx context.Context, cluster client.Reader) error {
	if slices.Contains(s.hidden, v1alpha1.KindTailnet) {
		return nil
	}
	var objects []manifest.Object
	for i := range s.tailnets.Items {
		objects = append(objects, &s.tailnets.Items[i])
	}
	for i := range s.ingresses.Items {
		objects = append(objects, &s.ingresses.Items[i])
	}
	for _, kind := range []listing{
		{"IngressClass", &networkingv1.IngressClassList{}},
		{translator.KindIngress, &networkingv1.IngressList{}},
		{translator.KindService, &corev1.ServiceList{}},
	} {
		items, err := kube.Items(ctx, cluster, kind.list, client.InNamespace(s.namespace))
		if apierrors.IsForbidden(err) {
			s.hidden = append(s.hidden, kind.name)
			return nil
		} else if err != nil {
			return fmt.Errorf("listing each %s: %w", kind.name, err)
		}
		for _, item := range items {
			objects = append(objects, item)
		}
	}
	s.translations = translator.Translate(objects)
	return nil
}

// sources returns the Ingresses and Services of which there is something to say. With a name, it
// keeps to those that have a generated TailnetIngress in that Tailnet.
func (s *snapshot) sources(only string) []object {
	var all []object
	for _, t := range s.translations {
		if only != "" && (t.Generated == nil || t.Generated.Spec.TailnetRef.Name != only) {
			continue
		}
		o := object{Ref: t.Source}
		if status := t.Status(); !status.Accepted {
			o.Problem = new(findingOf(o.Kind, status.Reason, status.Message))
		}
		for _, warning := range t.Warnings {
			found := findingOf(o.Kind, warning.Reason, warning.Message)
			if warning.Reason == v1alpha1.ReasonNodePortsOpen {
				found.Fix = t.CloseNodePorts
			}
			o.Warnings = append(o.Warnings, found)
		}
		if o.Problem != nil || len(o.Warnings) > 0 {
			all = append(all, o)
		}
	}
	return all
}
