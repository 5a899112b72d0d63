package model

// ActionRequest runs one of a Detail's Actions.
type ActionRequest struct {
	Actor  string
	Ref    Ref
	Action ResourceAction
	// Params are the values of the action's parameters, by name.
	Params map[string]string
}

// ResourceAction is the name of a change that a person may ask of a live object.
type ResourceAction string

// OfferedAction is an action that an object has, in the shape of Argo CD's API and discovery scripts.
type OfferedAction struct {
	Name   ResourceAction `json:"name" pb:"1"`
	Params []ActionParam  `json:"params,omitempty" pb:"2"`
	// Disabled marks an action that makes no sense in the object's present state.
	Disabled    bool   `json:"disabled,omitempty" pb:"3"`
	IconClass   string `json:"iconClass,omitempty" pb:"4"`
	DisplayName string `json:"displayName,omitempty" pb:"5"`
	// Custom marks an action that is defined in argocd-cm.
	Custom bool `json:"-"`
}

// ActionParam is a value that an action asks for.
type ActionParam struct {
	Name string `json:"name" pb:"1"`
}
