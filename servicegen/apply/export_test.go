package apply

// The tests do not wait between the tries of a create.
func init() { firstPause = 0 }

// CreateTries is how often a recreate's create is sent before it is undone.
const CreateTries = createTries

// TypedClient lets a stand-in for client-go leave out the methods that it does not need.
type TypedClient = typedServiceClient
