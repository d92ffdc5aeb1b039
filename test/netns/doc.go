// Package netns gives tests a private network with several hosts in it. It needs Linux, root, and
// the programs ip and nsenter, so its users carry the build tag e2e.
//
// [Enter] moves the test binary into a network namespace that has only a loopback interface. From
// there no packet can leave the machine, and no module can be fetched.
//
//	func TestMain(m *testing.M) {
//		netns.Enter()
//		os.Exit(m.Run())
//	}
//
//	func TestAcrossALink(t *testing.T) {
//		host := netns.New(t)
//		netns.Join(t, netns.Self(t).End("192.0.2.1/24"), host.End("192.0.2.2/24"))
//		listener, err := host.Listen("tcp", "192.0.2.2:80")
//		...
//	}
//
// Namespaces have no names and are held by file descriptors, so nothing is left on the machine
// however a test ends.
package netns
