// Package conformance runs the Gateway API's conformance suite, unchanged, against
// the shipped gateway in a lab. To write a new report as well:
//
//	go test -count=1 ./test/conformance -report-output="$PWD/docs/gateway-conformance.yaml"
//
// The suite's other flags work too, such as -run-test=HTTPRouteWeight.
package conformance
