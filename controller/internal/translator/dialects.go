package translator

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
)

// A dialect is how others say that a backend is to be spoken to.
type dialect struct{ http2, tls bool }

// dialects has the values of appProtocol and of other controllers' annotations, in lower case.
var dialects = map[string]dialect{
	"http": {}, "http1": {}, "h1": {}, "auto_http": {}, "ws": {}, "tcp": {}, "edge": {},

	"kubernetes.io/h2c": {http2: true}, "h2c": {http2: true}, "h2": {http2: true}, "grpc": {http2: true},
	"http2": {http2: true},

	"https": {tls: true}, "kubernetes.io/wss": {tls: true}, "wss": {tls: true}, "tls": {tls: true}, "ssl": {tls: true},
	"h1-ssl": {tls: true}, "reencrypt": {tls: true},

	"grpcs": {http2: true, tls: true}, "h2-ssl": {http2: true, tls: true},
}

// tlsPortName matches the names of ports that speak TLS, by Istio's convention or by custom.
var tlsPortName = regexp.MustCompile(`^(https|tls|grpcs|wss)(-|$)|-https$`)

// A target is the port of a Service that an Ingress leads to.
type target struct {
	service string
	port    corev1.ServicePort
}

func (t target) isPort(nameOrNumber string) bool {
	return nameOrNumber == strconv.Itoa(int(t.port.Port)) || t.port.Name != "" && nameOrNumber == t.port.Name
}

// A reader returns what the value of an annotation says of one target, and whether it understood the value.
type reader func(value string, t target) (dialect, bool)

// readers go by the name of the annotation, without its domain.
var readers = map[string]reader{
	"backend-protocol":         readProtocol, // ingress-nginx, ALB, Application Gateway, haproxy-ingress and others
	"backend-protocol-version": readProtocol, // ALB
	"service.serversscheme":    readProtocol, // Traefik
	"protocol":                 readProtocol, // Kong, Traefik 1
	"traefik.protocol":         readProtocol, // Traefik 1
	"server-proto":             readProtocol, // HAProxy
	"upstream-scheme":          readProtocol, // APISIX
	"skipper-backend-protocol": readProtocol,
	"termination":              readProtocol, // OpenShift

	"secure-backends": readTLSFlag, // ingress-nginx, haproxy-ingress
	"server-ssl":      readTLSFlag, // HAProxy
	"secure_upstream": readTLSFlag, // Pomerium
	"secure-backend":  readTLSFlag, // Citrix
	"backend-tls":     readTLSFlag, // Voyager

	"ssl-services":          readList(dialect{tls: true}), // F5 NGINX
	"grpc-services":         readList(dialect{http2: true}),
	"upstream-protocol.tls": readList(dialect{tls: true}), // Contour
	"upstream-protocol.h2":  readList(dialect{http2: true, tls: true}),
	"upstream-protocol.h2c": readList(dialect{http2: true}),

	"app-protocols": readPortProtocols, // GKE, ngrok
}

// protocolReader returns nil unless the annotation says how to speak to backends.
func protocolReader(key string) reader {
	switch domain, name := splitKey(key); {
	case key == "service.beta.kubernetes.io/aws-load-balancer-backend-protocol":
		return readProtocol
	case ofController(plan.KindIngress, key), domain == "service.alpha.kubernetes.io":
		return readers[name]
	}
	return nil
}

func understoodProtocol(key, value string) bool {
	read := protocolReader(key)
	if read == nil {
		return false
	}
	_, understood := read(value, target{})
	return understood
}

func readProtocol(value string, _ target) (dialect, bool) {
	spoken, known := dialects[strings.ToLower(strings.TrimSpace(value))]
	return spoken, known
}

// readTLSFlag takes all but a plain no for a yes.
func readTLSFlag(value string, _ target) (dialect, bool) {
	return dialect{tls: !strings.EqualFold(strings.TrimSpace(value), "false")}, true
}

// readList is for a list of the Services, or of the ports, that speak a dialect.
func readList(spoken dialect) reader {
	return func(value string, t target) (dialect, bool) {
		for item := range strings.SplitSeq(value, ",") {
			item = strings.TrimSpace(item)
			if item == t.service || t.isPort(item) {
				return spoken, true
			}
		}
		return dialect{}, true
	}
}

// readPortProtocols is for a JSON object by port, in which HTTP2 is over TLS too.
func readPortProtocols(value string, t target) (dialect, bool) {
	var protocols map[string]string
	if json.Unmarshal([]byte(value), &protocols) != nil {
		return dialect{tls: true}, false
	}
	for port, protocol := range protocols {
		if t.isPort(port) || port == t.port.Name {
			return dialect{http2: strings.EqualFold(protocol, "http2"), tls: !strings.EqualFold(protocol, "http")}, true
		}
	}
	return dialect{}, true
}

// signs are what can be told of a target's protocol.
type signs struct {
	http2 bool
	// tls says in words why it seems to speak TLS, if it does. No sign of plaintext outweighs that.
	tls string
}

func (s *signs) add(spoken dialect, why string) {
	s.http2 = s.http2 || spoken.http2
	if spoken.tls && s.tls == "" {
		s.tls = why
	}
}

// signsOf looks at a target, and at the annotations of the Ingress and of the Service.
func signsOf(t target, annotated ...map[string]string) signs {
	var s signs
	if protocol := t.port.AppProtocol; protocol != nil {
		spoken, _ := readProtocol(*protocol, t)
		s.add(spoken, "its appProtocol is "+*protocol)
	}
	for _, annotations := range annotated {
		for _, key := range slices.Sorted(maps.Keys(annotations)) {
			if read := protocolReader(key); read != nil {
				spoken, _ := read(annotations[key], t)
				s.add(spoken, "the annotation "+key+" says so")
			}
		}
	}
	s.add(dialect{tls: t.port.Port == httpsPort || t.port.TargetPort.IntVal == httpsPort}, "it is on port 443")
	for _, name := range []string{t.port.Name, t.port.TargetPort.StrVal} {
		s.add(dialect{tls: tlsPortName.MatchString(name)}, "its port is named "+name)
	}
	return s
}
