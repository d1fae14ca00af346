package graph

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-k8s/holdfast/internal/gateway/table"
)

// The annotations say what the Gateway API has no field for.
const (
	annotationPrefix = "holdfast.dev/"
	// sharedHostnamesAnnotation, on a Gateway or a ListenerSet, lists hostnames that no namespace has to itself.
	sharedHostnamesAnnotation = annotationPrefix + "shared-hostnames"
	// keepPathsAnnotation, on an HTTPRoute, is true or false.
	keepPathsAnnotation = annotationPrefix + "keep-paths"
	// proxyProtocolAnnotation, on a Service, is a version for all ports, or a list such as "443=v2, 80=v1".
	proxyProtocolAnnotation = annotationPrefix + "proxy-protocol"
	// proxyTargetsAnnotation, on a TLSRoute, lists addresses, and TLVs such as "0x20=tenant-a".
	proxyTargetsAnnotation = annotationPrefix + "proxy-targets"
)

// These bound the message in which a route's status records what it holds.
const maxProxyTargets, maxTLVValue = 16, 253

// items splits a list at commas and white space.
func items(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

func parseKeepPaths(annotations map[string]string) (bool, error) {
	text, present := annotations[keepPathsAnnotation]
	keep, err := strconv.ParseBool(strings.TrimSpace(text))
	if present && err != nil {
		return false, fmt.Errorf("%s: %q is neither true nor false", keepPathsAnnotation, text)
	}
	return keep, nil
}

func parseProxyProtocol(service *corev1.Service, port corev1.ServicePort) (version byte, err error) {
	var general byte
	for _, item := range items(service.Annotations[proxyProtocolAnnotation]) {
		number, text, forOnePort := strings.Cut(item, "=")
		if !forOnePort {
			text = item
		}
		v := map[string]byte{"v1": 1, "v2": 2}[text]
		n, err := strconv.ParseUint(number, 10, 16)
		switch {
		case v == 0 || forOnePort && err != nil:
			return 0, fmt.Errorf("%s: %q is not v1, v2, PORT=v1 or PORT=v2", proxyProtocolAnnotation, item)
		case !forOnePort:
			general = v
		case int32(n) == port.Port:
			version = v
		}
	}
	if version == 0 {
		return general, nil
	}
	return version, nil
}

// parseProxyTargets returns the targets that are valid, and what is wrong with the others.
func parseProxyTargets(annotations map[string]string) (targets []table.ProxyTarget, err error) {
	for _, item := range items(annotations[proxyTargetsAnnotation]) {
		number, value, _ := strings.Cut(item, "=")
		addr, addrErr := netip.ParseAddr(item)
		tlvType, typeErr := strconv.ParseUint(number, 0, 8)
		switch {
		case len(targets) == maxProxyTargets:
			return targets, fmt.Errorf("%s: only the first %d targets count", proxyTargetsAnnotation, maxProxyTargets)
		case addrErr == nil && addr.Zone() == "":
			targets = append(targets, table.ProxyTarget{Destination: addr.Unmap()})
		case typeErr == nil && value != "" && len(value) <= maxTLVValue:
			targets = append(targets, table.ProxyTarget{TLVType: byte(tlvType), TLVValue: value})
		case err == nil:
			err = fmt.Errorf("%s: %q is neither an IP address nor a TLV such as 0x20=tenant-a", proxyTargetsAnnotation, item)
		}
	}
	return targets, err
}

// targetName lets a target be held like a hostname. Because of the brackets, no wildcard covers it.
func targetName(target table.ProxyTarget) string {
	if target.Destination.IsValid() {
		return "[" + target.Destination.String() + "]"
	}
	return fmt.Sprintf("[%#x=%s]", target.TLVType, target.TLVValue)
}
