package model

// ActionRequest runs one of a Detail's Actions.
type ActionRequest struct {
	Actor  string
	Ref    Ref
	Action ResourceAction
	// Replicas is for ActionScale.
	Replicas int32
}

// ResourceAction is a change to a live workload, under Argo CD's name for it.
type ResourceAction string

// The resource actions.
const (
	ActionRestart   ResourceAction = "restart"
	ActionScale     ResourceAction = "scale"
	ActionPause     ResourceAction = "pause"
	ActionSuspend   ResourceAction = "suspend"
	ActionResume    ResourceAction = "resume"
	ActionCreateJob ResourceAction = "create-job"
)
