//go:build e2e

package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/test/cluster"
)

// A fault returns when it has ended, and repairs nothing. It takes all its chances from the source.
type fault func(t *testing.T, random *rand.Rand)

func inTurn(faults ...fault) fault {
	return func(t *testing.T, random *rand.Rand) {
		for _, f := range faults {
			f(t, random)
		}
	}
}

func pauseUpTo(random *rand.Rand, limit time.Duration) {
	time.Sleep(time.Duration(random.Int64N(int64(limit))))
}

func (f *fixture) restartHeadscale(t *testing.T, random *rand.Rand) {
	check(t, f.tn.Stop())
	pauseUpTo(random, 5*time.Second)
	check(t, f.tn.Resume(t.Context()))
}

// cutOffHeadscale lasts for the period, or until the other faults are done.
func (f *fixture) cutOffHeadscale(period time.Duration, meanwhile fault) fault {
	return func(t *testing.T, random *rand.Rand) {
		f.tn.CutOff(t, func() {
			end := time.Now().Add(period)
			meanwhile(t, random)
			time.Sleep(time.Until(end))
			if period >= recoveryLimit {
				f.wantNoneConnected(t)
			}
		})
	}
}

// wantNoneConnected fails if an agent has not noticed that Headscale is out of reach.
func (f *fixture) wantNoneConnected(t *testing.T) {
	t.Helper()
	for _, a := range f.agents() {
		pod, err := f.podOf(t.Context(), a)
		check(t, err)
		if says, err := agentStatus(t.Context(), pod); err != nil || says.Node.ControlConnected {
			t.Errorf("%s says %+v, %v", a, says.Node, err)
		}
	}
}

// startWithoutHeadscale replaces the spares' Pods, and sees the new agents wait.
func (f *fixture) startWithoutHeadscale(t *testing.T, _ *rand.Rand) {
	old := map[*agent]corev1.Pod{}
	for _, a := range []*agent{f.spareIngress, f.spareEgress} {
		pod, err := f.podOf(t.Context(), a)
		check(t, err)
		check(t, f.Client.Delete(t.Context(), &pod))
		old[a] = pod
	}
	for a := range old {
		cluster.Eventually(t, a.String()+" to wait for Headscale", func(ctx context.Context) error {
			pod, err := f.podOf(ctx, a)
			if err != nil || pod.UID == old[a].UID {
				return errors.Join(errors.New("it has no new Pod"), err)
			}
			says, err := agentStatus(ctx, pod)
			if err == nil && (says.Ready || says.Node.State != envelope.NodeConnecting) {
				return fmt.Errorf("it says %+v", says)
			}
			return err
		})
	}
}

func (f *fixture) restartAPIServer(down time.Duration) fault {
	return func(t *testing.T, _ *rand.Rand) {
		f.WithoutAPIServer(t, func() { time.Sleep(down) })
	}
}

// killController kills the leader at some moment of a change to the policy, and by chance the other
// replica too. Their Pods go with them, as with a lost machine, and the lease is left to run out.
func (f *fixture) killController(t *testing.T, random *rand.Rand) {
	var lease coordinationv1.Lease
	var pods corev1.PodList
	leaseKey := client.ObjectKey{Namespace: cluster.ControllerNamespace, Name: "tailmoor"}
	check(t, f.Client.Get(t.Context(), leaseKey, &lease))
	check(t, f.Client.List(t.Context(), &pods, client.InNamespace(cluster.ControllerNamespace), client.MatchingLabels{
		"app.kubernetes.io/component": "controller",
	}))
	all := random.IntN(2) == 0
	f.invite(t)
	pauseUpTo(random, 300*time.Millisecond)
	leaders := 0
	for _, pod := range pods.Items {
		leads := strings.HasPrefix(*lease.Spec.HolderIdentity, pod.Name+"_")
		if leads {
			leaders++
		}
		if leads || all && pod.DeletionTimestamp == nil {
			f.Kill(t, pod)
			check(t, f.Client.Delete(t.Context(), &pod))
		}
	}
	if leaders != 1 {
		t.Errorf("the lease is held by %s, which is %d of the Pods", *lease.Spec.HolderIdentity, leaders)
	}
}

// restartBackend kills the spare ingress's backend, and ends when the kubelet has brought it back.
func (f *fixture) restartBackend(t *testing.T, _ *rand.Rand) {
	var pod corev1.Pod
	key := f.spareShop.key("shop")
	check(t, f.Client.Get(t.Context(), key, &pod))
	restarts := pod.Status.ContainerStatuses[0].RestartCount
	f.Kill(t, pod)
	cluster.Eventually(t, "the backend to be back", func(ctx context.Context) error {
		err := f.Client.Get(ctx, key, &pod)
		if now := pod.Status.ContainerStatuses[0]; err == nil && (now.RestartCount == restarts || !now.Ready) {
			return fmt.Errorf("it is %+v", now.State)
		}
		return err
	})
}

// loseNode deletes or expires an agent's node in Headscale.
func (f *fixture) loseNode(a *agent, expire bool) fault {
	return func(t *testing.T, _ *rand.Rand) {
		status, err := f.observe(t.Context(), a.kind, a.key, v1alpha1.ConditionRegistered)
		check(t, err)
		if expire {
			check(t, f.tn.ExpireNode(t.Context(), status.NodeID))
		} else {
			check(t, f.tn.Client.DeleteNode(t.Context(), status.NodeID))
		}
	}
}
