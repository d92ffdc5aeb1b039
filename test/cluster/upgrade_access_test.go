//go:build e2e && release

package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/test/cluster"
)

func TestReleaseUpgradeShutsOutThoseWhomTheDoctorNames(t *testing.T) {
	c := installEarlier(t)
	tn := c.Tailnet(t, cluster.TailnetOptions{
		OwnRelease: true,
		BasePolicy: widePolicy,
		Edit: func(spec *v1alpha1.TailnetSpec) {
			spec.IngressTagTemplate = ""
			spec.IngressHostnameTemplate = ""
		},
	})
	s := newShopOn(t, c, tn)
	outsider := tn.Peer(t, cluster.Outsider)
	staffOnly := tn.Host(s.namespace, "staff")
	s.TLSSecret(t, s.namespace, "shop-tls", s.ca.Issue(s.host, staffOnly))
	s.apply(t, "replicas: 2", ownCertificate, exposes(plainWeb,
		"{name: staff, mode: http, port: 443, dnsLabel: staff, allowFrom: [group:staff], "+
			"backend: {service: shop, port: 8080}}"))
	s.awaitAnswer(t)
	s.awaitStatus(t, outsider, http.StatusOK)
	before := s.status(t)

	said := c.Shell(t, t.TempDir(), "kubectl tailmoor")
	want := "to the expose web (tcp:443): autogroup:member (outsider@)\n"
	if !strings.Contains(said, want) || strings.Contains(said, "expose staff") {
		t.Errorf("the doctor does not say just %q:\n%s", want, said)
	}

	// Like a browser, this tries each of the name's addresses.
	traffic := startAsking(t, func(ctx context.Context) (err error) {
		for _, replica := range before.Replicas {
			_, err = fetch(ctx, impatientClient(s.peer, replica.TailnetIPs[0], s.ca.Pool()), "https://"+staffOnly)
			if err == nil {
				break
			}
		}
		return err
	})
	began := time.Now()
	helmUpgrade(t, c, "image.tag="+releaseVersion)
	s.awaitReplicasWith(t, releaseImage)
	s.WaitReady(t, s.namespace, shopIngress)
	traffic.awaitAnswerAfter(t, time.Now())
	from, to := traffic.longestGap(began)
	measured(t, "the longest wait for an answer during the upgrade", to.Sub(from))
	s.awaitStatus(t, outsider, http.StatusForbidden)
	s.awaitStatus(t, s.peer, http.StatusOK)

	// A Tailnet that is replaced from its unchanged manifest gets the new defaults.
	var object v1alpha1.Tailnet
	check(t, c.Client.Get(t.Context(), client.ObjectKey{Name: tn.Name}, &object))
	object.Spec.IngressTagTemplate = ""
	object.Spec.IngressHostnameTemplate = ""
	check(t, c.Client.Update(t.Context(), &object))
	if !strings.Contains(object.Spec.IngressTagTemplate, "{namespace}") {
		t.Fatalf("the template is %s", object.Spec.IngressTagTemplate)
	}
	throughout(t, stay, "after the upgrade", func(context.Context) error {
		now := s.status(t)
		sameNode := func(a, b v1alpha1.ReplicaStatus) bool {
			return a.Hostname == b.Hostname && a.NodeID == b.NodeID && slices.Equal(a.TailnetIPs, b.TailnetIPs)
		}
		if now.Tag != before.Tag || !slices.EqualFunc(now.Replicas, before.Replicas, sameNode) {
			return fmt.Errorf("the ingress had %s on %+v, and has %s on %+v",
				before.Tag, before.Replicas, now.Tag, now.Replicas)
		}
		return nil
	})
}

// awaitReplicasWith waits until both of the shop's replicas run the image. It fails if both are ever down.
func (s *shop) awaitReplicasWith(t *testing.T, image string) {
	t.Helper()
	for _, upgraded := range []int{1, 2} {
		cluster.Eventually(t, "a replica with "+image, func(ctx context.Context) error {
			pods, err := s.pods(ctx)
			if err != nil {
				return err
			}
			ready, done := 0, 0
			for _, pod := range pods {
				statuses := pod.Status.ContainerStatuses
				if pod.DeletionTimestamp == nil && len(statuses) > 0 && statuses[0].Ready {
					ready++
					if pod.Spec.Containers[0].Image == image {
						done++
					}
				}
			}
			if ready == 0 {
				t.Fatal("no replica is ready")
			}
			if done < upgraded {
				return errors.New("it has not got it yet")
			}
			return nil
		})
	}
}
