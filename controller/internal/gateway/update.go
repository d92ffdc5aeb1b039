package gateway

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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailmoor/tailmoor/controller/plan"
	"github.com/tailmoor/tailmoor/envelope"
)

// update brings what is intact of a created gateway in line with the plan. No
// part waits for another's success, but the template for its envelope.
func (p *pass) update(ctx context.Context) error {
	dnsErr, configErr := p.updateDNS(ctx), p.updateConfig(ctx)
	if configErr == nil {
		configErr = p.updateTemplate(ctx)
	}
	return errors.Join(dnsErr, configErr, p.updateKey(ctx), p.nudge(ctx), p.updatePoolLabels(ctx))
}

func (p *pass) config() *corev1.ConfigMap {
	return ours[*corev1.ConfigMap](p, kindConfigMap, p.names.Config)
}

func (p *pass) statefulSet() *appsv1.StatefulSet {
	return ours[*appsv1.StatefulSet](p, kindStatefulSet, p.names.Workload)
}

// envelopeKeyOf returns the entry that a Pod, or a template, with these annotations reads.
func envelopeKeyOf(annotations map[string]string) string {
	return plan.GatewayEnvelopeKey(annotations[plan.AnnotationAgentNode])
}

func (p *pass) updateConfig(ctx context.Context) error {
	if p.config() == nil {
		return nil
	}
	data, err := p.configData()
	if err != nil || maps.Equal(data, p.config().Data) {
		return err
	}
	config := p.config().DeepCopy()
	config.Data = data
	return p.write(ctx, kindConfigMap, config)
}

// configData returns what the config ConfigMap, which exists, should hold.
func (p *pass) configData() (map[string]string, error) {
	stored, e := p.config().Data, p.workload.Envelope
	readers := []map[string]string{p.workload.StatefulSet.Spec.Template.Annotations}
	if set := p.statefulSet(); set != nil {
		readers = append(readers, set.Spec.Template.Annotations)
	}
	if p.pod != nil {
		readers = append(readers, p.pod.Annotations)
	}
	if p.entry.Gateway.Provisional {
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
	keepAll := p.pod == nil || p.pod.DeletionTimestamp != nil
	// Other files, such as the CA, stay for as long as any envelope but the planned one does.
	keepFiles := len(data) > 1
	for _, source := range []map[string]string{p.workload.Config.Data, stored} {
		for key, content := range source {
			_, planned := p.workload.Config.Data[key]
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
		if e.Node = (envelope.Node{}); json.Unmarshal([]byte(annotations[plan.AnnotationAgentNode]), &e.Node) != nil {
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
func (p *pass) updateTemplate(ctx context.Context) error {
	set, planned := p.statefulSet(), p.workload.StatefulSet.Spec
	if set == nil || p.config() == nil {
		return nil
	}
	template := set.Spec.Template
	if template.Annotations[plan.AnnotationAgentTemplate] == planned.Template.Annotations[plan.AnnotationAgentTemplate] &&
		template.Spec.Containers[0].Image == planned.Template.Spec.Containers[0].Image && set.Spec.UpdateStrategy.Type == planned.UpdateStrategy.Type {
		return nil
	}
	set = set.DeepCopy()
	set.Spec.Template, set.Spec.UpdateStrategy = *planned.Template.DeepCopy(), planned.UpdateStrategy
	return p.write(ctx, kindStatefulSet, set)
}

func (p *pass) updatePoolLabels(ctx context.Context) error {
	stored := ours[*corev1.Service](p, kindService, p.names.LoadBalancer)
	if stored == nil {
		return nil
	}
	service := withPoolLabels(stored, p.workload.LoadBalancer)
	if maps.Equal(service.Labels, stored.Labels) && maps.Equal(service.Annotations, stored.Annotations) {
		return nil
	}
	return p.write(ctx, kindService, service)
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
	metav1.SetMetaDataAnnotation(&service.ObjectMeta, plan.AnnotationPoolLabels, planned.Annotations[plan.AnnotationPoolLabels])
	return service
}
