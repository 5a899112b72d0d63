package model

// Trial is what would follow if Headway ran an app or a set now, as found with dry runs alone.
type Trial struct {
	// Unknown says why it could not be tried.
	Unknown  string
	Refusals []Refusal
	Changes  []TrialChange
	// Settled means that whoever runs it now has nothing left to do.
	Settled bool
}

// Refusal is something that would stop a sync.
type Refusal struct{ Where, Message string }

// TrialChange is one object that would not stay as it is.
type TrialChange struct {
	// Action is create, update, prune or delete.
	Action string `json:"action"`
	Ref    Ref    `json:"ref"`
	// Fields are JSON pointers.
	Fields []string `json:"fields,omitempty"`
}
