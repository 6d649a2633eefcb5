package main

func Example() {
	main()
	// Output:
	// 1. A new Deployment
	// create shop/web: does not exist
	//     + metadata.ownerReferences: Deployment web (apps/v1, uid 0b7e, controller, blocking)
	//     + spec.type: NodePort
	//     + spec.ports: http 8080/TCP to http
	//     + spec.selector[app]: web
	// writes: [create shop/web]
	//
	// 2. Its port changes, and the nodePort stays
	// update shop/web: changes spec.ports
	//     ~ spec.ports: http 8080/TCP to http (nodePort 32076) => http 9090/TCP to http (nodePort 32076)
	// writes: [update shop/web]
	//
	// 3. Nothing has changed
	// none shop/web: up to date
	// writes: []
}
