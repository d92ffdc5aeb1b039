//go:build linux

package whole

var (
	bothProxies = []string{haproxy, nginx}
	onlyHAProxy = []string{haproxy}
	onlyDNAT    = []string{dnat}
	upload      = post("http", 1, "bulk", 1)
)

// Headline has the cases that the project has set itself a reach for.
var Headline = suiteOf("Headline", 7, []trial{
	{
		name: "h1_small", about: "1 KiB responses in HTTP/1.1", reach: 0.7,
		port: webPort, peers: bothProxies, load: smallGets.wrk, count: 15000, unit: request, steady: true,
	},
	{
		name: "h2_small", about: "1 KiB responses in HTTP/2", reach: 1,
		port: webPort, peers: bothProxies, load: h2Gets.h2load, count: 20000, unit: request, steady: true,
	},
	{
		name: "h1_large", about: "1 MiB responses in HTTP/1.1", reach: 0.8,
		port: webPort, peers: bothProxies, load: largeGets.wrk, count: 300, unit: request, steady: true,
	},
	{
		name: "handshake", about: "A TLS connection for each request", reach: 0.45,
		port: webPort, peers: bothProxies, load: firstGets.wrk, count: 300, unit: request,
	},
	{
		name: "download", about: "A TCP download", reach: 1,
		port: downloadPort, peers: onlyDNAT, load: download, count: 4, unit: bulkMiB,
	},
	{
		name: "upload", about: "A TCP upload", reach: 1,
		port: uploadPort, peers: onlyDNAT, load: upload, count: 4, unit: bulkMiB,
	},
})

// Others has the other roles, protocols and paths.
var Others = suiteOf("Others", 5, []trial{
	{
		name: "router_download", about: "A download through a router",
		way: viaRouter, port: downloadPort, peers: onlyDNAT, load: download, count: 2, unit: bulkMiB,
	},
	{
		name: "router_upload", about: "An upload through a router",
		way: viaRouter, port: uploadPort, peers: onlyDNAT, load: upload, count: 2, unit: bulkMiB,
	},
	{
		name: "egress_download", about: "A download through an egress",
		way: viaEgress, port: downloadPort, peers: onlyDNAT, load: download, count: 2, unit: bulkMiB,
	},
	{
		name: "egress_upload", about: "An upload through an egress",
		way: viaEgress, port: uploadPort, peers: onlyDNAT, load: upload, count: 2, unit: bulkMiB,
	},
	{
		name: "udp", about: "Datagrams of 256 bytes in 32 flows",
		port: udpPort, peers: onlyDNAT, load: datagrams, count: 12000, unit: message,
	},
	{
		name: "grpc", about: "Messages of 256 bytes in 32 HTTP/2 streams",
		port: grpcPort, peers: onlyHAProxy, load: streams, count: 10000, unit: message,
	},
	{
		name: "websocket", about: "Messages of 256 bytes in 32 WebSockets",
		port: appPort, peers: onlyHAProxy, load: webSockets, count: 10000, unit: message, steady: true,
	},
	{
		name: "h1_mixed", about: "Responses of 100 bytes to 10 KB in HTTP/1.1",
		port: webPort, peers: onlyHAProxy, load: mixedGets, count: 6000, unit: request, steady: true,
	},
	{
		name: "backend_tls", about: "1 KiB responses from a backend with TLS",
		port: reencryptPort, peers: onlyHAProxy, load: smallGets.wrk, count: 8000, unit: request, steady: true,
	},
	{
		name: "post_small", about: "1 KiB uploads in HTTP/1.1",
		port: appPort, peers: onlyHAProxy, load: post("https", 1, "small", 32),
		count: 5000, unit: request, steady: true,
	},
	{
		name: "post_large", about: "1 MiB uploads in HTTP/1.1",
		port: appPort, peers: onlyHAProxy, load: post("https", 1, "large", 8), count: 120, unit: request,
	},
	{
		name: "post_large_h2", about: "1 MiB uploads in HTTP/2",
		port: appPort, peers: onlyHAProxy, load: post("https", 2, "large", 8), count: 120, unit: request,
	},
	{
		name: "relayed_small", about: "1 KiB responses through the relay",
		way: viaRelay, port: webPort, peers: onlyHAProxy, load: smallGets.wrk,
		count: 5000, unit: request, steady: true,
	},
	{
		name: "relayed_large", about: "1 MiB responses through the relay",
		way: viaRelay, port: webPort, peers: onlyHAProxy, load: relayedGets.wrk, count: 40, unit: request,
	},
	{
		name: "regex_routes", about: "The last of 100 regular expressions, with three filters",
		way: viaRoutes, port: regexPort, peers: onlyHAProxy, load: regexGets.wrk,
		count: 8000, unit: request, steady: true,
	},
	{
		name: "many_routes", about: "One of 2,000 paths, where the peer has one",
		way: viaRoutes, port: manyPort, peers: onlyHAProxy, load: smallGets.wrk,
		count: 8000, unit: request, steady: true,
	},
})
