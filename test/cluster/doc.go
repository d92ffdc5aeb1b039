// Package cluster runs tests against the chart and the image on a disposable Kubernetes node whose
// Pods, Services and DNS are real. It needs Linux, root and the build tag e2e:
//
//	make e2e PKGS=./test/cluster ARGS='-v -run Ingress'
//
// # A run
//
// Main builds the images, runs the test binary again in a new network namespace with no link to the
// outside, and starts the node there with node.sh. So a test can dial Pods and Services directly,
// and no kube-context is ever read. However the run ends, the node goes with it. After a failure its
// logs stay in the folder that the last line of output names, and each failed test prints the
// objects, events and Pod logs of its namespaces and of the controller's.
//
// # A test
//
//	c := cluster.For(t)
//	tn := c.Tailnet(t, cluster.TailnetOptions{})        // the chart, a Headscale, a Tailnet in Apply
//	namespace := c.Namespace(t)                         // enforces restricted
//	backend := c.Backend(t, namespace, "shop", nil)     // a Pod and a Service
//	c.TLSSecret(t, namespace, "tls", ca.Issue(tn.Host(namespace, "shop")))
//	c.Apply(t, namespace, manifest)                     // with tailnetRef tn.Name
//	c.WaitReady(t, namespace, "tailnetingress/shop")
//	peer := tn.Peer(t, cluster.Member)
//	response, err := cluster.HTTPClient(peer, address, ca.Pool()).Get(url)
//
// All tests share the node and the release; the first call of Tailnet or Install installs it. Each
// test has its own namespaces and its own Headscale (a real one, with HEADSCALE_BIN), which it may
// stop and resume. So tests can be parallel, except those that call ScaleController or change the
// release with Helm. What a test makes through Namespace, Tailnet and RoutedHost is removed when it
// ends, with every object that refers to its Tailnet. Egresses and routers of all tests share one
// namespace: start their names with the Tailnet's.
//
// Backend and RoutedHost run the servers of package echo, and tell what those were sent. A Backend
// also dials and resolves from inside its Pod. OldAgentImage gives an agent that knows only the
// earlier envelopes.
//
// Gateway API's standard CRDs are there from the start. GatewayClass makes a class for a Tailnet, and
// Conformance runs upstream's suite on one.
//
// Kill ends a container as a crash would, CutOff parts all Pods from a Headscale, and
// WithoutAPIServer kills the API server for a while, which no parallel test may do.
//
// Toolbox starts a Pod that has a shell. DistantAPIServer delays one Pod's way to the API server, and
// AuditLog has what that was asked through the tailnet.
//
// # The node
//
//	10.200.0.1      the node, the API server and each Headscale
//	10.200.0.53     cluster DNS, which knows cluster.local alone
//	10.244.0.0/24   Pods
//	10.96.0.0/16    Services
//	10.210.N.0/24   the network of a RoutedHost
//
// The kubelet syncs once a minute, as real ones do. Nothing enforces a NetworkPolicy or implements a
// LoadBalancer: assert on the former, and write the status of the latter. There is no IPv6.
package cluster
