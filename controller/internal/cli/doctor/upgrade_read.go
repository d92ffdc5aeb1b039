package doctor

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/cli/doctor/diagnosis"
	"github.com/tailmoor/tailmoor/controller/internal/headscale"
	"github.com/tailmoor/tailmoor/controller/internal/kube"
	"github.com/tailmoor/tailmoor/controller/internal/noderecord"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/internal/policy"
)

// headscaleTimeout bounds each call, since this machine may have no way to the server.
const headscaleTimeout = 5 * time.Second

// readUpgrade reads nothing but Deployments once all agents check their callers.
func readUpgrade(ctx context.Context, cluster client.Reader, s *diagnosis.Snapshot, only string) error {
	var deployments appsv1.DeploymentList
	ours := client.MatchingLabels{plan.LabelManagedBy: plan.ManagedBy}
	if err := cluster.List(ctx, &deployments, ours, client.InNamespace(s.Namespace)); err != nil {
		return ignoreForbidden(err, "listing the agents' Deployments")
	}
	s.Upgrade = diagnosis.Upgrade{Pending: map[plan.Ref]bool{}, Tailnets: map[string]diagnosis.TailnetInput{}}
	for i := range deployments.Items {
		if owner, ok := plan.OwnerOf(&deployments.Items[i]); ok && plan.DeploymentOf(&deployments.Items[i]).Unguarded {
			s.Upgrade.Pending[owner] = true
		}
	}
	if len(s.Upgrade.Pending) == 0 || len(s.Tailnets.Items) == 0 {
		return nil
	}
	objects, records, err := readPlanInput(ctx, cluster, s)
	if err != nil || objects.Settings.Namespace == "" {
		return ignoreForbidden(err, "reading the controller's namespace")
	}
	for _, t := range objects.Tailnets {
		if only != "" && t.Name != only || !s.HasPending(t.Name) {
			continue
		}
		in := diagnosis.TailnetInput{Objects: objects,
			Observed: plan.Observed{Enrollments: map[plan.Ref]plan.Enrollment{}}}
		in.Objects.TailnetName = t.Name
		for _, record := range records {
			if record.Tailnet == t.Name {
				in.Observed.Enrollments[record.Owner] = record.Enrollment()
			}
		}
		in.Observed.Headscale, in.Unread = readHeadscale(ctx, cluster, t, objects)
		s.Upgrade.Tailnets[t.Name] = in
	}
	return nil
}

func ignoreForbidden(err error, doing string) error {
	if err == nil || apierrors.IsForbidden(err) {
		return nil
	}
	return fmt.Errorf("%s: %w", doing, err)
}

// readPlanInput leaves the controller's namespace empty if it can't be found.
func readPlanInput(
	ctx context.Context, cluster client.Reader, s *diagnosis.Snapshot,
) (plan.Objects, []*noderecord.Record, error) {
	objects := s.PlanObjects()
	namespace, err := controllerNamespace(ctx, cluster, s)
	if namespace == "" {
		return objects, nil, err
	}
	objects.Settings.Namespace = namespace
	var egresses v1alpha1.TailnetEgressList
	var configMaps corev1.ConfigMapList
	err = errors.Join(
		cluster.List(ctx, &egresses, client.InNamespace(namespace)),
		cluster.List(ctx, &configMaps, client.InNamespace(namespace)),
	)
	for i := range egresses.Items {
		objects.Egresses = append(objects.Egresses, &egresses.Items[i])
	}
	var records []*noderecord.Record
	for _, configMap := range configMaps.Items {
		objects.ConfigMaps[configMap.Name] = configMap.Data
		if record, _ := noderecord.Parse(&configMap); record != nil {
			records = append(records, record)
		}
	}
	return objects, records, err
}

// controllerNamespace falls back on that of the node records.
func controllerNamespace(ctx context.Context, cluster client.Reader, s *diagnosis.Snapshot) (string, error) {
	if namespace := s.ControllerNamespace(); namespace != "" {
		return namespace, nil
	}
	var ours corev1.ConfigMapList
	err := cluster.List(ctx, &ours, client.HasLabels{plan.LabelRole})
	for _, configMap := range ours.Items {
		if record, _ := noderecord.Parse(&configMap); record != nil {
			return configMap.Namespace, nil
		}
	}
	return "", err
}

// readHeadscale asks the server at its public address, with the controller's working key.
func readHeadscale(
	ctx context.Context, cluster client.Reader, t *v1alpha1.Tailnet, objects plan.Objects,
) (*plan.Headscale, error) {
	secret := &corev1.Secret{}
	key := client.ObjectKey{Namespace: objects.Settings.Namespace, Name: kube.WorkingKeySecret(t.Name)}
	if err := cluster.Get(ctx, key, secret); err != nil {
		return nil, err
	}
	if string(secret.Data["server"]) != t.Spec.Server {
		return nil, errors.New("the working API key is for another server")
	}
	config := headscale.Config{URL: t.Spec.Server, APIKey: string(secret.Data["apiKey"]), Timeout: headscaleTimeout}
	if ref := t.Spec.CAConfigMapRef; ref != nil {
		// Text that is no certificate, so that a missing bundle never means the system's roots.
		config.CAPEM = []byte(objects.ConfigMaps[ref.Name][ref.Key] + "\n")
	}
	api, err := headscale.New(config)
	if err != nil {
		return nil, err
	}
	defer api.Close()
	return readAll(ctx, api)
}

func readAll(ctx context.Context, api *headscale.Client) (*plan.Headscale, error) {
	nodes, err := api.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	users, err := api.Users(ctx)
	if err != nil {
		return nil, err
	}
	stored, err := api.Policy(ctx)
	if err != nil {
		return nil, err
	}
	live, err := policy.ParseLive(stored.Text)
	if err != nil {
		return nil, fmt.Errorf("the live policy: %w", err)
	}
	return &plan.Headscale{Nodes: nodes, Users: users, Policy: live, ReadOnly: stored.FileMode}, nil
}
