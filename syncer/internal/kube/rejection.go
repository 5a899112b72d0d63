package kube

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/model"
)

// Reason says why a write was not taken, and so what can be done about it.
type Reason string

// The sorts of rejection.
const (
	// Invalid is a manifest that would be refused as a new object too.
	Invalid Reason = "Invalid"
	// Immutable is a manifest that is valid, but not as an update of the live object.
	Immutable        Reason = "Immutable"
	MissingNamespace Reason = "MissingNamespace"
	MissingKind      Reason = "MissingKind"
	// MissingDependency is a ServiceAccount, Role, PriorityClass or RuntimeClass that has to exist first.
	MissingDependency Reason = "MissingDependency"
	// Terminating is a namespace, a CRD or an object of the same name that is being deleted.
	Terminating Reason = "Terminating"
	Forbidden   Reason = "Forbidden"
	Quota       Reason = "Quota"
	// Allocated is a node port or an address that is in use.
	Allocated Reason = "Allocated"
	Exists    Reason = "Exists"
	Gone      Reason = "Gone"
	// Denied is the verdict of an admission webhook or policy.
	Denied      Reason = "Denied"
	WebhookDown Reason = "WebhookDown"
	Transient   Reason = "Transient"
)

// Transient reports whether the same write may succeed later with nothing changed.
func (s Reason) Transient() bool { return s == Transient || s == WebhookDown }

// Rejection is a write or a dry run that the API server did not take. It holds no value of a Secret.
type Rejection struct {
	Ref    model.Ref
	Reason Reason
	// Fields are those at fault, where they are known, such as "spec.ports[0].name".
	Fields []string
	// Message is the reason, without the object's name.
	Message string
	// Err is the API server's answer, or a *model.Fault when there was none.
	Err error
}

func (r *Rejection) Error() string {
	if r.Reason.Transient() {
		return r.Ref.String() + " could not be written: " + r.Message
	}
	return r.Ref.String() + " was rejected: " + r.Message
}

func (r *Rejection) Unwrap() error { return r.Err }

// ReasonOf returns the sort of the Rejection in err, or "".
func ReasonOf(err error) Reason {
	if rejection, ok := errors.AsType[*Rejection](err); ok {
		return rejection.Reason
	}
	return ""
}

// reject explains the failure of a write. hide takes the values of a Secret out of a text.
func reject(ref model.Ref, err error, hide func(string) string) error {
	status := statusOf(err)
	_, isFault := errors.AsType[*model.Fault](err)
	switch {
	case err == nil, ReasonOf(err) != "":
		return err
	case errors.Is(err, errNotServed):
		return &Rejection{Ref: ref, Reason: MissingKind, Message: err.Error() + ". Install its CRD first", Err: err}
	case isFault:
		return &Rejection{Ref: ref, Reason: Transient, Message: err.Error(), Err: err}
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded), status.Code == 0:
		return err
	}
	rejection := &Rejection{Ref: ref, Reason: reasonOf(ref, status)}
	status = *status.DeepCopy()
	status.Message = shorten(hide(status.Message))
	rejection.Message = status.Message
	if status.Details != nil {
		rejection.readCauses(status.Details.Causes, hide)
	}
	rejection.Err = &apierrors.StatusError{ErrStatus: status}
	switch rejection.Reason {
	case Gone:
		rejection.Err = model.Errorf(model.NotFound, "%w", rejection.Err)
	case MissingKind:
		rejection.Message = errNotServed.Error() + ". Install its CRD first"
	default:
	}
	return rejection
}

// readCauses cleans the causes in place, and builds the message from them.
func (r *Rejection) readCauses(causes []metav1.StatusCause, hide func(string) string) {
	var reasons []string
	for i := range causes {
		cause := &causes[i]
		cause.Message = shorten(hide(cause.Message))
		if cause.Field != "" && cause.Field != "<nil>" && !slices.Contains(r.Fields, cause.Field) {
			r.Fields = append(r.Fields, cause.Field)
			reasons = append(reasons, cause.Field+": "+cause.Message)
		}
	}
	if len(reasons) > 0 && (r.Reason == Invalid || r.Reason == Allocated) {
		r.Message = shorten(strings.Join(reasons, "; "))
	}
}

// These texts come with the code 500, but are about the manifest.
const (
	textBadPatch  = "failed to create typed patch object"
	textBadObject = "failed to convert new object"
)

// reasonsByText is tried in order. Codes and cause types alone cannot tell these apart.
var reasonsByText = []struct {
	text   *regexp.Regexp
	reason Reason
}{
	{regexp.MustCompile(`^` + textBadPatch + `|^` + textBadObject + `|request is too large|trying to send message larger`), Invalid},
	{regexp.MustCompile(`failed calling webhook|conversion webhook for .* failed`), WebhookDown},
	{regexp.MustCompile(`admission webhook ".*" denied|ValidatingAdmissionPolicy '.*' .*denied|violates PodSecurity`), Denied},
	{regexp.MustCompile(`is forbidden: (exceeded quota|failed quota)`), Quota},
	{regexp.MustCompile(`status unknown for quota`), Transient},
	{regexp.MustCompile(`is already allocated`), Allocated},
	{regexp.MustCompile(`^object is being deleted|custom resource definition is terminating`), Terminating},
	{regexp.MustCompile(`error looking up service account|no PriorityClass with name|RuntimeClass ".*" not found`), MissingDependency},
	{regexp.MustCompile(`only dynamically provisioned pvc can be resized`), Immutable},
}

func reasonOf(ref model.Ref, status metav1.Status) Reason {
	for _, known := range reasonsByText {
		if known.text.MatchString(status.Message) {
			return known.reason
		}
	}
	err := &apierrors.StatusError{ErrStatus: status}
	switch code := status.Code; {
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return Terminating
	case code == http.StatusNotFound:
		return reasonOfNotFound(ref, status)
	case code == http.StatusForbidden:
		return Forbidden
	case status.Reason == metav1.StatusReasonAlreadyExists:
		return Exists
	case code >= http.StatusInternalServerError, code == http.StatusConflict, code == http.StatusTooManyRequests, code == http.StatusRequestTimeout:
		return Transient
	}
	return Invalid
}

func reasonOfNotFound(ref model.Ref, status metav1.Status) Reason {
	switch details := status.Details; {
	case details == nil || details.Name == "":
		return MissingKind
	case details.Kind == "namespaces" && ref.Namespace != "":
		return MissingNamespace
	case details.Name != ref.Name || strings.HasSuffix(ref.Kind, "RoleBinding"):
		return MissingDependency // The answer names the Role, but with the kind of the binding.
	}
	return Gone
}

const maxMessage = 600

// dump matches a whole structure that an answer quotes.
var dump = regexp.MustCompile(`(?s)Invalid value: (\{.{80,}\}|"\{.{80,}\}"|"map\[.{80,}\]"|\[.{80,}\]|[\w.]+\{.{80,}\}): `)

// shorten keeps both ends of a long message, as the reason often comes last.
func shorten(message string) string {
	message = dump.ReplaceAllString(message, "Invalid value: ")
	if len(message) <= maxMessage {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessage*2/3]+" … "+message[len(message)-maxMessage/3:], "")
}
