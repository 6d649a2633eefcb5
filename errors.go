package svckit

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/svckit/svckit/internal/text"
)

// Limits on the text of an [InvalidError], in bytes. All of it fits in the message
// of a metav1.Condition, which may have 32 KiB.
const (
	maxQuotedText  = 320 // The longest valid key has 317.
	maxProblemText = 1 << 10
	maxErrorText   = 16 << 10
)

// InvalidError is bad input. Every package returns this type, as a pointer. The packages
// plan and servicegen have aliases of it.
type InvalidError struct {
	// Errors has the problems, each with the path of its field. Past a hundred, one last
	// problem stands for the rest.
	Errors field.ErrorList
}

// Error lists the problems on one line, as many as fit in 16 KiB. Text that could break
// the line or steer a terminal is quoted.
func (e *InvalidError) Error() string {
	const more = "; and more"
	var line strings.Builder
	for i, err := range e.Errors {
		problem := oneLine(withShortText(err).Error())
		if i > 0 {
			problem = "; " + problem
		}
		if line.Len()+len(problem)+len(more) > maxErrorText {
			return line.String() + more
		}
		line.WriteString(problem)
	}
	return line.String()
}

// withShortText cuts the user's text in a copy of err, so that a long key or value
// does not crowd out what is wrong with it.
func withShortText(err *field.Error) *field.Error {
	short := *err
	short.Field = text.Shorten(err.Field, maxQuotedText)
	if short.Field != "" {
		short.Field = text.Printable(short.Field)
	}
	if value, isText := err.BadValue.(string); isText {
		short.BadValue = text.Shorten(value, maxQuotedText)
	}
	return &short
}

// oneLine bounds a problem's text, and quotes it if a value or a detail has brought in
// what cannot be printed.
func oneLine(problem string) string {
	return text.Shorten(text.Printable(text.Shorten(problem, maxProblemText)), maxProblemText)
}

// Unwrap returns each problem as a *field.Error.
func (e *InvalidError) Unwrap() []error {
	problems := make([]error, len(e.Errors))
	for i, err := range e.Errors {
		problems[i] = err
	}
	return problems
}

// Status returns the error as an API server would put it, so that
// apierrors.IsInvalid is true for it and a webhook can return it.
func (e *InvalidError) Status() metav1.Status {
	details := &metav1.StatusDetails{}
	for _, err := range e.Errors {
		short := withShortText(err)
		details.Causes = append(details.Causes, metav1.StatusCause{
			Type:    metav1.CauseType(short.Type),
			Field:   short.Field,
			Message: oneLine(short.ErrorBody()),
		})
	}
	return metav1.Status{
		Status:  metav1.StatusFailure,
		Code:    422, // Unprocessable Entity. A pure package does not import net/http.
		Reason:  metav1.StatusReasonInvalid,
		Message: e.Error(),
		Details: details,
	}
}
