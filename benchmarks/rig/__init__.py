"""A weightless model, scripted engines and a load client. All traffic stays on 127.0.0.1."""
