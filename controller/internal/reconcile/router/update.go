package router

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// update brings what is intact of a created replica in line with the plan. No
// part waits for another's success, but the template for its envelope.
func (r *replica) update(ctx context.Context) error {
	var sharedErr error
	if r == r.first() {
		sharedErr = errors.Join(r.updateDNS(ctx), r.updatePoolLabels(ctx), r.updateBudget(ctx),
			r.closeNodePorts(ctx), r.applyNetworkPolicy(ctx))
	}
	configErr := r.updateConfig(ctx)
	if configErr == nil {
		configErr = r.updateTemplate(ctx)
	}
	return errors.Join(sharedErr, configErr, r.updateKey(ctx), r.nudge(ctx))
}

func (r *replica) config() *corev1.ConfigMap {
	return ours[*corev1.ConfigMap](r, kindConfigMap, r.names.Config)
}

func (r *replica) statefulSet() *appsv1.StatefulSet {
	return ours[*appsv1.StatefulSet](r, kindStatefulSet, r.names.Workload)
}

// envelopeKeyOf returns the entry that a Pod, or a template, with these annotations reads.
func envelopeKeyOf(annotations map[string]string) string {
	return plan.RouterEnvelopeKey(annotations[plan.AnnotationAgentNode])
}

func (r *replica) updateConfig(ctx context.Context) error {
	if r.config() == nil {
		return nil
	}
	data, err := r.configData()
	if err != nil || maps.Equal(data, r.config().Data) {
		return err
	}
	config := r.config().DeepCopy()
	config.Data = data
	return r.write(ctx, kindConfigMap, config)
}

// configData returns what the config ConfigMap, which exists, should hold.
func (r *replica) configData() (map[string]string, error) {
	stored := r.config().Data
	e := r.workload.Envelope
	readers := []map[string]string{r.workload.StatefulSet.Spec.Template.Annotations}
	if set := r.statefulSet(); set != nil {
		readers = append(readers, set.Spec.Template.Annotations)
	}
	if r.pod != nil {
		readers = append(readers, r.pod.Annotations)
	}
	if r.entry.Router.Provisional {
		routes, err := routesInUse(stored, readers)
		if err != nil {
			return nil, err
		}
		// The agent answers only addresses that lie in its routes.
		for _, addr := range e.Gateway.DNS.Addresses {
			if !slices.ContainsFunc(routes, func(route netip.Prefix) bool { return route.Contains(addr) }) {
				routes = append(routes, netip.PrefixFrom(addr, addr.BitLen()))
			}
		}
		e.Gateway = &envelope.Gateway{Routes: routes, DNS: e.Gateway.DNS}
	}
	data, err := envelopesFor(e, readers)
	if err != nil {
		return nil, err
	}
	// With no Pod to stay, the next may yet be made from an earlier template.
	keepAll := r.pod == nil || r.pod.DeletionTimestamp != nil
	// Other files, such as the CA, stay for as long as any envelope but the planned one does.
	keepFiles := len(data) > 1
	for _, source := range []map[string]string{r.workload.Config.Data, stored} {
		for key, content := range source {
			_, planned := r.workload.Config.Data[key]
			if _, have := data[key]; !have && (planned || keepAll || keepFiles && !strings.HasSuffix(key, ".json")) {
				data[key] = content
			}
		}
	}
	return data, nil
}

// envelopesFor returns the envelope once for each node section that its readers have.
func envelopesFor(e envelope.Envelope, readers []map[string]string) (map[string]string, error) {
	data := map[string]string{}
	for _, annotations := range readers {
		e.Node = envelope.Node{}
		if json.Unmarshal([]byte(annotations[plan.AnnotationAgentNode]), &e.Node) != nil {
			continue // Not made from a template of ours. WorkloadCurrent tells of it.
		}
		encoded, err := envelope.Encode(e)
		if err != nil {
			return nil, fmt.Errorf("making the envelope for the annotation %s: %w", plan.AnnotationAgentNode, err)
		}
		data[envelopeKeyOf(annotations)] = string(encoded)
	}
	return data, nil
}

func routesInUse(stored map[string]string, readers []map[string]string) ([]netip.Prefix, error) {
	for _, annotations := range slices.Backward(readers) {
		if e, err := envelope.Decode([]byte(stored[envelopeKeyOf(annotations)])); err == nil && e.Gateway != nil {
			return e.Gateway.Routes, nil
		}
	}
	return nil, errors.New("the stored envelope is damaged, and the routes can't be planned until Headscale answers")
}

// updateTemplate leaves the Pod alone, and the replicas to whoever has scaled them.
func (r *replica) updateTemplate(ctx context.Context) error {
	set := r.statefulSet()
	planned := r.workload.StatefulSet.Spec
	if set == nil || r.config() == nil {
		return nil
	}
	template := set.Spec.Template
	const annotation = plan.AnnotationAgentTemplate
	if template.Annotations[annotation] == planned.Template.Annotations[annotation] &&
		template.Spec.Containers[0].Image == planned.Template.Spec.Containers[0].Image &&
		set.Spec.UpdateStrategy.Type == planned.UpdateStrategy.Type &&
		equality.Semantic.DeepEqual(template.Spec.Affinity, planned.Template.Spec.Affinity) {
		return nil
	}
	set = set.DeepCopy()
	set.Spec.Template = *planned.Template.DeepCopy()
	set.Spec.UpdateStrategy = planned.UpdateStrategy
	return r.write(ctx, kindStatefulSet, set)
}

// updateBudget follows the number of replicas.
func (r *replica) updateBudget(ctx context.Context) error {
	stored := ours[*policyv1.PodDisruptionBudget](r, kindBudget, r.names.Workload)
	planned := r.workload.Budget.Spec
	if stored == nil || equality.Semantic.DeepEqual(stored.Spec.MinAvailable, planned.MinAvailable) {
		return nil
	}
	budget := stored.DeepCopy()
	budget.Spec.MinAvailable = planned.MinAvailable
	budget.Spec.MaxUnavailable = planned.MaxUnavailable
	return r.write(ctx, kindBudget, budget)
}

func (r *replica) updatePoolLabels(ctx context.Context) error {
	stored := ours[*corev1.Service](r, kindService, r.names.LoadBalancer)
	if stored == nil {
		return nil
	}
	service := withPoolLabels(stored, r.workload.LoadBalancer)
	if maps.Equal(service.Labels, stored.Labels) && maps.Equal(service.Annotations, stored.Annotations) {
		return nil
	}
	return r.write(ctx, kindService, service)
}

// withPoolLabels removes only those labels that were pool labels.
func withPoolLabels(stored, planned *corev1.Service) *corev1.Service {
	service := stored.DeepCopy()
	for key := range strings.SplitSeq(stored.Annotations[plan.AnnotationPoolLabels], ",") {
		delete(service.Labels, key)
	}
	for key, value := range planned.Labels {
		metav1.SetMetaDataLabel(&service.ObjectMeta, key, value)
	}
	metav1.SetMetaDataAnnotation(&service.ObjectMeta, plan.AnnotationPoolLabels,
		planned.Annotations[plan.AnnotationPoolLabels])
	return service
}
