package rpc

import (
	"context"
	"errors"
	"net/http"

	"connectrpc.com/connect"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/auth"
)

// Failure is an error as a caller gets it.
type Failure struct {
	Error string `json:"error"`
	// Code is a gRPC status code.
	Code    int    `json:"code"`
	Message string `json:"message"`
}

// codes go by the HTTP status, as Argo CD pairs them.
var codes = map[int]connect.Code{
	http.StatusBadRequest: connect.CodeInvalidArgument, http.StatusNotFound: connect.CodeNotFound,
	http.StatusUnauthorized: connect.CodeUnauthenticated, http.StatusForbidden: connect.CodePermissionDenied,
	http.StatusRequestEntityTooLarge: connect.CodeResourceExhausted, http.StatusTooManyRequests: connect.CodeResourceExhausted,
	http.StatusMethodNotAllowed: connect.CodeUnimplemented, http.StatusNotImplemented: connect.CodeUnimplemented,
	http.StatusInternalServerError: connect.CodeInternal, http.StatusServiceUnavailable: connect.CodeUnavailable,
}

// FailureOf gives an error the code that Argo CD would, and takes the credentials out of its URLs.
func FailureOf(err error) Failure {
	code := codes[auth.Status(err)]
	if model.CodeOf(err) == model.Conflict {
		code = connect.CodeFailedPrecondition
	}
	message := api.RedactText(model.Headlined(err))
	return Failure{Error: message, Code: int(code), Message: message}
}

// IsBug reports a failure that is Headway's own, and so worth a line in the log.
func IsBug(err error) bool {
	return auth.Status(err) == http.StatusInternalServerError && !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded)
}
