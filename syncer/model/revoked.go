package model

// RevokedSecret is the Secret of the control namespace that lists the sessions which were signed out. It is among Access.Referable.
const RevokedSecret = "headway-revoked-sessions"
