package demo

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/manifest"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/translator"
)

// manifests take the place of the cluster.
type manifests struct {
	objects    plan.Objects
	secrets    map[types.NamespacedName]*corev1.Secret
	configMaps map[types.NamespacedName]*corev1.ConfigMap
	// gatewaySecrets are those of the secrets that Gateways refer to.
	gatewaySecrets []*corev1.Secret
	// rejected are the objects that the API server would refuse, that have no Tailnet, or that are not
	// translated whole.
	rejected []plan.Status
	// notes say where the demo departs from what the manifests ask for.
	notes []string
}

func readManifests(o options, stdin io.Reader) (*manifests, error) {
	if len(o.paths) == 0 {
		examples, err := findExamples()
		if err != nil {
			return nil, err
		}
		o.paths = []string{examples}
	}
	set, err := manifest.Read(o.paths, stdin, manifest.Options{Namespace: o.namespace, Recursive: o.recursive})
	if err != nil {
		return nil, err
	}
	translated := translator.Translate(set.Objects, translator.Options{})
	settings := plan.Settings{Namespace: cmp.Or(o.namespace, plan.DefaultNamespace)}
	m := &manifests{
		objects:    translated.PlanInput(set.Objects, settings),
		secrets:    map[types.NamespacedName]*corev1.Secret{},
		configMaps: map[types.NamespacedName]*corev1.ConfigMap{},
	}
	for _, object := range set.Objects {
		name := types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
		switch o := object.(type) {
		case *corev1.Secret:
			m.secrets[name] = o
			if translated.Files[plan.Ref{Kind: "Secret", Namespace: o.Namespace, Name: o.Name}] {
				m.gatewaySecrets = append(m.gatewaySecrets, o)
			}
		case *corev1.ConfigMap:
			m.configMaps[name] = o
		}
	}
	for _, translation := range translated.WithGatewayObjects(set.Objects) {
		if status := translation.Status(); !status.Accepted {
			m.rejected = append(m.rejected, status)
		}
	}
	for _, r := range set.Rejections {
		m.rejected = append(m.rejected, plan.Status{
			Ref:     plan.Ref{Kind: r.Kind, Namespace: r.Namespace, Name: r.Name},
			Problem: plan.Problem{Reason: v1alpha1.ReasonInvalidSpec, Message: r.Message()},
		})
	}
	if err := m.chooseTailnet(o.tailnet); err != nil {
		for _, r := range set.Rejections {
			err = fmt.Errorf("%w\n  rejected: %s", err, r)
		}
		return nil, err
	}
	return m, nil
}

// findExamples looks in the working directory and above it.
func findExamples() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for {
		examples := filepath.Join(dir, "deploy", "examples")
		if _, err := os.Stat(examples); err == nil {
			return examples, nil
		}
		if dir == filepath.Dir(dir) {
			return "", errors.New("deploy/examples is not here; run this in the repository, or name manifests with -f")
		}
		dir = filepath.Dir(dir)
	}
}

// chooseTailnet settles which Tailnet runs, and points it at a server that is the demo's own.
func (m *manifests) chooseTailnet(name string) error {
	all := m.objects.Tailnets
	i := slices.IndexFunc(all, func(t *v1alpha1.Tailnet) bool { return name == "" || t.Name == name })
	switch {
	case i < 0 && name == "":
		return errors.New("the manifests have no Tailnet to run; deploy/examples/tailnet.yaml shows one")
	case i < 0:
		return fmt.Errorf("the manifests have no Tailnet %q", name)
	}
	missing := m.objects.TailnetNames()
	for _, other := range all {
		missing = slices.DeleteFunc(missing, func(name string) bool { return name == other.Name })
		if other != all[i] {
			m.notes = append(m.notes, fmt.Sprintf(
				"The Tailnet %[1]s and its objects are passed over; --tailnet %[1]s runs them.", other.Name))
		}
	}
	for _, m.objects.TailnetName = range missing {
		m.rejected = append(m.rejected, plan.Plan(m.objects, plan.Observed{}, time.Now()).Statuses()...)
	}

	tailnet := all[i]
	m.objects.TailnetName = tailnet.Name
	m.objects.Tailnets = []*v1alpha1.Tailnet{tailnet}
	tailnet.Spec.CAConfigMapRef = nil
	switch policy := &tailnet.Spec.Policy; {
	case policy.BaseConfigMap == "":
		m.notes = append(m.notes,
			"The policy is off, so this tailnet allows everything, and the demo approves all routes. "+
				"The agents still check allowFrom, in which a group now stands for nobody.")
	case policy.Mode != v1alpha1.PolicyModeApply:
		policy.Mode = v1alpha1.PolicyModeApply
		m.notes = append(m.notes, "The policy is in DryRun, so a controller would not write it. "+
			"The demo gives the render to its own tailnet, to show what Apply would do.")
	}
	return nil
}

// entry returns one key of a ConfigMap, and whether the manifests have that ConfigMap at all.
func (m *manifests) entry(namespace string, ref v1alpha1.KeyRef) ([]byte, bool) {
	configMap, ok := m.configMaps[types.NamespacedName{Namespace: namespace, Name: ref.Name}]
	if !ok {
		return nil, false
	}
	if text, ok := configMap.Data[ref.Key]; ok {
		return []byte(text), true
	}
	return configMap.BinaryData[ref.Key], true
}
