package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/errkind"
)

// Errors that callers branch on, beside those of [sdk].
var (
	// ErrUnknownKind is an [sdk.ErrNotFound] for a whole kind.
	ErrUnknownKind = errors.New("unknown kind")
	// ErrImmutable is a permanent refusal to change a field of an object.
	ErrImmutable = errors.New("immutable field")
)

// WebhookError is a write that failed because a webhook did not answer.
type WebhookError struct{ Name, Detail string }

func (e *WebhookError) Error() string {
	return fmt.Sprintf("webhook %s does not answer%s", e.Name, e.Detail)
}

// OwnedError is an unforced apply's refusal to take a field from its manager.
type OwnedError struct{ Manager, Field string }

func (e *OwnedError) Error() string { return e.Manager + " manages " + e.Field }

var (
	failedWebhook = regexp.MustCompile(`(?s)failed calling webhook "([^"]+)"(.*)|` +
		`(?:conversion webhook for) (\S+, Kind=\S+) failed(.*)`)
	deniedWebhook  = regexp.MustCompile(`admission webhook "([^"]+)" denied the request`)
	fieldOwner     = regexp.MustCompile(`conflict with "([^"]+)"`)
	immutableField = regexp.MustCompile(`immutable|may not change once set|cannot change roleRef|pod updates may not|` +
		`updates to .* are forbidden|may not be changed in an update`)
	malformed = regexp.MustCompile(`failed to create typed patch object|failed to convert new object|violates PodSecurity`)
)

// subject says what a call is about, for its errors.
type subject struct {
	action string
	// secret keeps the API's own message, which may quote values, out of errors.
	secret bool
	// resource is set when the path came from discovery.
	resource *Resource
}

func (s subject) wrap(err error) error { return fmt.Errorf("%s: %w", s.action, err) }

func (c *Conn) explain(ctx context.Context, about subject, err error) error {
	var refusal *apierrors.StatusError
	switch {
	case err == nil:
		return nil
	case c.life.Err() != nil:
		return about.wrap(errClosed)
	case !errors.As(err, &refusal):
		return about.wrap(c.unreachable(ctx, err))
	case about.resource != nil && unknownPath(refusal):
		c.served.Delete(about.resource.GroupVersion())
		return about.wrap(c.unknownKind(ctx, about.resource.GroupVersion().String(), about.resource.Kind))
	case apierrors.IsUnauthorized(err):
		c.markLost()
	}
	return about.wrap(classify(refusal, about.secret))
}

func (c *Conn) unreachable(ctx context.Context, err error) error {
	var transport *url.Error
	if !errors.As(err, &transport) {
		return err
	}
	if ctx.Err() == nil {
		c.markLost()
	}
	return fmt.Errorf("the Kubernetes API at %s does not answer: %w", c.config.Host, transport.Err)
}

// unknownPath tells the 404 for a resource from the 404 for one of its objects.
func unknownPath(err *apierrors.StatusError) bool {
	details := err.ErrStatus.Details
	return apierrors.IsNotFound(err) && (details == nil || details.Name == "" || apierrors.IsUnexpectedServerError(err))
}

func classify(refusal *apierrors.StatusError, secret bool) error {
	status := refusal.ErrStatus
	if match := failedWebhook.FindStringSubmatch(status.Message); match != nil {
		if secret {
			return &WebhookError{Name: match[1] + match[3]}
		}
		return &WebhookError{Name: match[1] + match[3], Detail: match[2] + match[4]}
	}
	var err error = refusal
	body, hasBody := apierrors.StatusCause(refusal, metav1.CauseTypeUnexpectedServerResponse)
	if secret {
		err = withoutValues(status)
	} else if hasBody && status.Code == http.StatusServiceUnavailable {
		// Only the body says why an aggregated API is out of reach.
		err = fmt.Errorf("%w: %.400s", refusal, body.Message)
	}
	switch {
	case deniedWebhook.MatchString(status.Message), malformed.MatchString(status.Message):
		return sdk.Permanent(err)
	case status.Code == http.StatusNotFound:
		return errkind.Mark(err, sdk.ErrNotFound)
	case status.Code == http.StatusConflict, overBudget(refusal):
		return errkind.Mark(withOwner(err, refusal), sdk.ErrConflict)
	case status.Code == http.StatusUnprocessableEntity && immutableField.MatchString(status.Message):
		return sdk.Permanent(errkind.Mark(err, ErrImmutable))
	case slices.Contains([]int32{
		http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusNotAcceptable,
		http.StatusRequestEntityTooLarge, http.StatusUnsupportedMediaType, http.StatusUnprocessableEntity,
	}, status.Code):
		return sdk.Permanent(err)
	}
	return err
}

func overBudget(err error) bool { return apierrors.HasStatusCause(err, "DisruptionBudget") }

func withOwner(err error, refusal *apierrors.StatusError) error {
	cause, _ := apierrors.StatusCause(refusal, metav1.CauseTypeFieldManagerConflict)
	if match := fieldOwner.FindStringSubmatch(cause.Message); match != nil {
		return &OwnedError{Manager: match[1], Field: cause.Field}
	}
	return err
}

// withoutValues rewrites a refusal from the parts of it that cannot contain values.
func withoutValues(status metav1.Status) error {
	if match := deniedWebhook.FindString(status.Message); match != "" {
		return errors.New(match)
	}
	switch {
	case status.Code == http.StatusNotFound, status.Code == http.StatusConflict,
		status.Code == http.StatusForbidden && strings.Contains(status.Message, "is forbidden: User "):
		return errors.New(status.Message)
	case status.Code == http.StatusUnprocessableEntity && status.Details != nil && len(status.Details.Causes) > 0:
		var fields []string
		for _, cause := range status.Details.Causes {
			fields = append(fields, cause.Field)
		}
		return fmt.Errorf("the API refuses the value of %s", strings.Join(fields, ", "))
	}
	return fmt.Errorf("the API answers %d %s; its message is withheld, as it may quote the Secret",
		status.Code, http.StatusText(int(status.Code)))
}

// Budget returns what the disruption budget behind a refused eviction needs, or "".
func Budget(err error) string {
	cause, _ := apierrors.StatusCause(err, "DisruptionBudget")
	return cause.Message
}

// IsForbidden says whether the API knows who asks, and has not given them the right.
func IsForbidden(err error) bool { return apierrors.IsForbidden(err) }

// Summarise makes one line of the failures of several calls. It is permanent
// only if all are, since trying again soon may cure the others.
func Summarise(failures []error) error {
	switch len(failures) {
	case 0:
		return nil
	case 1:
		return failures[0]
	}
	const shown = 3
	var texts []string
	for _, failure := range failures[:min(shown, len(failures))] {
		texts = append(texts, failure.Error())
	}
	if len(failures) > shown {
		texts = append(texts, fmt.Sprintf("and %d more", len(failures)-shown))
	}
	summary := errors.New(strings.Join(texts, "; "))
	if slices.ContainsFunc(failures, func(err error) bool { return !errors.Is(err, sdk.ErrPermanent) }) {
		return summary
	}
	return sdk.Permanent(summary)
}
