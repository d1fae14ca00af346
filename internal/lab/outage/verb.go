package outage

import "slices"

// A Verb is the first word of a [Step].
type Verb string

// The actions, which a [Cluster] carries out.
const (
	Cut                Verb = "cut"
	Hang               Verb = "hang"
	Isolate            Verb = "isolate"
	Heal               Verb = "heal"
	Kill               Verb = "kill"
	Reboot             Verb = "reboot"
	Skew               Verb = "skew"
	StopPod            Verb = "stop-pod"
	HangPod            Verb = "hang-pod"
	ResumePod          Verb = "resume-pod"
	HidePods           Verb = "hide-pods"
	ShowPods           Verb = "show-pods"
	Drain              Verb = "drain"
	TaintForDeletion   Verb = "taint-for-deletion"
	ExpireCertificates Verb = "expire-certificates"
	Join               Verb = "join"

	StopAPIServer  Verb = "stop-apiserver"
	StartAPIServer Verb = "start-apiserver"
	StopEtcd       Verb = "stop-etcd"
	StartEtcd      Verb = "start-etcd"
	RestartManager Verb = "restart-manager"
	BlockRoute     Verb = "block-route"
	UnblockRoute   Verb = "unblock-route"

	Scale     Verb = "scale"
	Roll      Verb = "roll"
	Recreate  Verb = "recreate"
	Autoscale Verb = "autoscale"

	RestartProber Verb = "restart-prober"
	Blind         Verb = "blind"
	Unblind       Verb = "unblind"
	StopHost      Verb = "stop-host"
	StartHost     Verb = "start-host"
	ExpireToken   Verb = "expire-token"
	DeleteSecret  Verb = "delete-secret"
	DeleteTenant  Verb = "delete-tenant"
	DeleteCluster Verb = "delete-cluster"
)

// The steps that [Play] carries out itself.
const (
	Wait    Verb = "wait"
	Until   Verb = "until"
	Within  Verb = "within"
	Expect  Verb = "expect"
	Always  Verb = "always"
	Lift    Verb = "lift"
	Measure Verb = "measure"
)

// IsAction reports whether a [Cluster] carries it out.
func (v Verb) IsAction() bool {
	return !slices.Contains([]Verb{Wait, Until, Within, Expect, Always, Lift, Measure}, v)
}

// An operand is a field of [Step] that follows the verb. Its value is its name in errors.
type operand string

const (
	nodesOperand     operand = "NODES"
	countOperand     operand = "N"
	spanOperand      operand = "TIME"
	conditionOperand operand = "CONDITION"
)

// operands is the grammar, for the parser and the printer alike.
var operands = map[Verb][]operand{
	Cut:                {nodesOperand},
	Hang:               {nodesOperand},
	Isolate:            {nodesOperand},
	Heal:               {nodesOperand},
	Kill:               {nodesOperand},
	Reboot:             {nodesOperand},
	Skew:               {nodesOperand, spanOperand},
	StopPod:            {nodesOperand},
	HangPod:            {nodesOperand},
	ResumePod:          {nodesOperand},
	HidePods:           {nodesOperand},
	ShowPods:           {nodesOperand},
	Drain:              {nodesOperand},
	TaintForDeletion:   {nodesOperand},
	ExpireCertificates: {nodesOperand},
	Join:               {countOperand},

	StopAPIServer: {}, StartAPIServer: {}, StopEtcd: {}, StartEtcd: {},
	RestartManager: {}, BlockRoute: {}, UnblockRoute: {},

	Scale: {countOperand}, Roll: {}, Recreate: {}, Autoscale: {countOperand},

	RestartProber: {}, Blind: {}, Unblind: {}, StopHost: {}, StartHost: {},
	ExpireToken: {}, DeleteSecret: {}, DeleteTenant: {}, DeleteCluster: {},

	Wait:    {spanOperand},
	Until:   {spanOperand},
	Within:  {spanOperand, conditionOperand},
	Expect:  {conditionOperand},
	Always:  {conditionOperand},
	Lift:    {},
	Measure: {},
}
